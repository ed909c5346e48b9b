import assert from "node:assert/strict";
import { browserTest, eventually, screenshot } from "../../harness/browser.mjs";

/** @typedef {import("../../harness/browser.mjs").Page} Page */
/** @typedef {import("../../harness/browser.mjs").App} App */

const env = { RUNNEV_API_KEY: "secret" };
const items = (/** @type {Page} */ page) => page.locator("td:nth-child(3)").allTextContents();

/** @param {string} url @param {unknown} body */
async function post(url, body) {
  const headers = { authorization: "Bearer secret", connection: "close" };
  const answer = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  assert.equal(answer.status, 201);
  return answer.json();
}

/** @param {App} app @param {string} item */
const order = (app, item) =>
  post(`${app.url}/v1/streams/orders/batches`, [{ customer: "Bob", item, quantity: 1 }]);

/**
 * An EventSource with a token connects, and the server is killed before it has had a batch.
 * @param {App} app @param {Page} page @param {string[]} earlier Orders that it must not show.
 */
async function crashBeforeFirstBatch(app, page, earlier) {
  await app.start({ env });
  for (const item of earlier) await order(app, item);
  const { token } = await post(`${app.url}/v1/tokens`, { streams: ["orders"] });
  await page.route(`${app.url}/plain`, (route) =>
    route.fulfill({ contentType: "text/html", body: "<ul></ul>" }),
  );
  await page.goto(`${app.url}/plain`);
  await page.evaluate((token) => {
    const source = new EventSource(`/v1/streams/orders?token=${token}`);
    source.addEventListener("batch", ({ data }) => {
      const textContent = JSON.parse(data).events[0].item;
      document.body.append(Object.assign(document.createElement("li"), { textContent }));
    });
    return new Promise((connected) => source.addEventListener("position", () => connected(null)));
  }, token);

  // The reconnect is held back, so that it cannot win the race against the first two batches.
  const reconnect = new Promise((held) => page.route("**/v1/streams/orders?*", held, { times: 1 }));
  await app.kill();
  await app.start({ env });
  await order(app, "one");
  await order(app, "two");
  await (await reconnect).continue();
  await page.getByText("two").waitFor();
  await order(app, "three");
  await eventually(() => page.locator("li").allTextContents(), ["one", "two", "three"]);
}

browserTest("an EventSource on a new stream misses nothing after a crash", (app, page) =>
  crashBeforeFirstBatch(app, page, []),
);

browserTest("an EventSource at the head misses nothing after a crash", (app, page) =>
  crashBeforeFirstBatch(app, page, ["before the page connected"]),
);

browserTest("the table updates, and shows markup as text", async (app, page) => {
  await app.start({ env });
  await order(app, "Tea");
  await page.goto(app.url);
  await eventually(() => items(page), ["Tea"]);

  const markup = "<script>document.title = 'run'</script>";
  await page.getByLabel("Customer").fill("Ada");
  await page.getByLabel("Item").fill(markup);
  await page.getByRole("button").click();
  await eventually(() => items(page), [markup, "Tea"]);
  assert.equal(await page.title(), "Orders");
  assert.equal(await page.getByRole("alert").count(), 0);
  await screenshot(page, "actix-app");

  await app.kill();
  await page.getByRole("button").click();
  await page.getByRole("alert").getByText("did not confirm").waitFor();
});

browserTest("the page says when it cannot load htmx", async (app, page) => {
  await app.start({ env });
  await page.route("**/*.min.js", (route) => route.abort());
  await page.goto(app.url);
  await page.getByRole("alert").getByText("needs htmx").waitFor();
});

browserTest("each row shows once after a crash, and after a proxy's 502", async (app, page) => {
  await app.start({ env });
  await order(app, "one");
  await page.goto(app.url);
  await eventually(() => items(page), ["one"]);

  await app.kill();
  await app.start({ env });
  await order(app, "two");
  await eventually(() => items(page), ["two", "one"]);

  await page.route("**/orders/rows", (route) => route.fulfill({ status: 502 }), { times: 1 });
  await app.kill();
  await app.start({ env });
  await order(app, "three");
  await eventually(() => items(page), ["three", "two", "one"]);
});
