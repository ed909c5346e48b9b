const $ = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

const GONE = "This run has expired, or never was.";

/** @param {string} run The run's path. */
function watch(run) {
  // A new page gets everything from the first line. One that reconnects gets only what it missed.
  const output = new EventSource(`${run}/output`);
  output.addEventListener("batch", ({ data }) => {
    for (const { pipe, text } of JSON.parse(data).events) print(pipe, text);
  });
  output.addEventListener("gap", () => print("gap", "[some output is no longer kept]\n"));
  output.addEventListener("end", ({ data }) => {
    output.close();
    const { reason, note } = JSON.parse(data);
    if (reason === "closed") showEnd(note);
    else showEnd(reason === "abandoned" ? "Abandoned: the job or its server died." : GONE);
  });
  output.onopen = () => {
    $("status").textContent = "Running";
    $("stop").hidden = false;
  };
  output.onerror = () => {
    $("status").textContent = "Reconnecting…";
    if (output.readyState !== EventSource.CLOSED) return;
    // The browser has given up, and does not say why: a 404 for a run that is gone, or a 204 for
    // one that ended while the page was cut off. Only a new page is told how a run ended.
    if ($("stop").hidden) showEnd(GONE);
    else location.reload();
  };
  $("stop").onclick = () => fetch(`${run}/stop`, { method: "POST" });
}

/** @param {string} className @param {string} textContent */
function print(className, textContent) {
  $("output").append(Object.assign(document.createElement("span"), { className, textContent }));
}

/** @param {string} text */
function showEnd(text) {
  $("status").textContent = text;
  $("stop").hidden = true;
}

if (location.pathname === "/") showEnd("Start a run, then reload the page or open it twice.");
else watch(location.pathname);
