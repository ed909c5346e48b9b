const $ = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

const UNREACHABLE = "The server cannot be reached.";

/** @param {string} name */
function showInbox(name) {
  $("name").textContent = name;
  $("outside").hidden = true;
  $("inside").hidden = false;

  // The browser sends the cookie, and after a dropped connection it resumes by itself.
  const inbox = new EventSource("/inbox");
  inbox.addEventListener("batch", ({ data }) => {
    for (const { from, text } of JSON.parse(data).events) showMessage(from, text);
  });
  inbox.addEventListener("gap", () => showMessage("", "Some messages are no longer kept."));
  inbox.addEventListener("unauthorized", () => {
    inbox.close();
    showLogin("You have logged out.");
  });
  inbox.onopen = () => showStatus("Live");
  inbox.onerror = () => {
    // A browser gives up at any status but 200, such as the 401 of a session that is gone.
    if (inbox.readyState === EventSource.CLOSED) showLogin("Your session has ended.");
    else showStatus("Reconnecting…");
  };
}

/** @param {string} from @param {string} text */
function showMessage(from, text) {
  const item = document.createElement("li");
  item.append(Object.assign(document.createElement("b"), { textContent: from }), text);
  $("messages").prepend(item);
}

/** @param {string} reason */
function showLogin(reason) {
  $("messages").replaceChildren();
  $("inside").hidden = true;
  $("outside").hidden = false;
  showStatus(reason);
}

/** @param {string} text */
function showStatus(text) {
  $("status").textContent = text;
}

async function start() {
  const session = await fetch("/session");
  if (session.ok) showInbox(await session.json());
  else showLogin("");
}

/** @param {string} id @param {string} path @param {() => void} done */
function submitAsJson(id, path, done) {
  const form = /** @type {HTMLFormElement} */ ($(id));
  form.onsubmit = async (event) => {
    event.preventDefault();
    const body = JSON.stringify(Object.fromEntries(new FormData(form)));
    const headers = { "content-type": "application/json" };
    const answer = await fetch(path, { method: "POST", headers, body }).catch(() => null);
    if (!answer?.ok) return showStatus((await answer?.text()) ?? UNREACHABLE);
    form.reset();
    done();
  };
}

submitAsJson("login", "/session", () => location.reload());
submitAsJson("send", "/messages", () => showStatus("Sent"));
$("logout").onclick = () =>
  fetch("/session", { method: "DELETE" }).catch(() => showStatus(UNREACHABLE));
await start();
