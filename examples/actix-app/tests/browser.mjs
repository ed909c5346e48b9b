import assert from "node:assert/strict";
import { browserTest, eventually, screenshot } from "../../harness/browser.mjs";

/** @typedef {import("../../harness/browser.mjs").Page} Page */

const env = { RUNNEV_API_KEY: "secret" };
const items = (/** @type {Page} */ page) => page.locator("td:nth-child(3)").allTextContents();

/** @param {string} url @param {unknown} body */
async function post(url, body) {
  const headers = { authorization: "Bearer secret", connection: "close" };
  const answer = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  assert.equal(answer.status, 201);
  return answer.json();
}

/** @param {{ url: string }} app @param {string} item */
const order = (app, item) =>
  post(`${app.url}/v1/streams/orders/batches`, [{ customer: "Bob", item, quantity: 1 }]);

browserTest("an EventSource cut off before its first batch misses none", async (app, page) => {
  await app.start({ env });
  await order(app, "before the page connected");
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
});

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
  await screenshot(page, "actix-app");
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
