import assert from "node:assert/strict";
import { browserTest, eventually, screenshot } from "../../harness/browser.mjs";

/** @typedef {import("../../harness/browser.mjs").Page} Page */

const messages = (/** @type {Page} */ page) => page.locator("li").allInnerTexts();
const status = (/** @type {Page} */ page) => page.getByRole("status").textContent();

/** @param {Page} page */
async function logIn(page) {
  await page.getByLabel("Your name").fill("Ada");
  await page.getByRole("button", { name: "Log in" }).click();
  await page.getByText("Live").waitFor();
}

/** @param {Page} page @param {string} text */
async function writeToSelf(page, text) {
  await page.getByLabel("To", { exact: true }).fill("ada");
  await page.getByLabel("Message").fill(text);
  await page.getByRole("button", { name: "Send" }).click();
  await eventually(() => status(page), "Sent");
}

browserTest("logging out in one tab cuts the inbox in another", async (app, page) => {
  await app.start();
  await page.goto(app.url);
  await logIn(page);
  const other = await page.context().newPage();
  await other.goto(app.url);
  await other.getByText("Live").waitFor();

  await writeToSelf(other, "Is <b>this</b> text?");
  await eventually(() => messages(page), ["ada\nIs <b>this</b> text?"]);
  await screenshot(other, "axum-app");

  await other.getByRole("button", { name: "Log out" }).click();
  await eventually(() => status(page), "You have logged out.");
  assert.deepEqual(await messages(page), []);
  await screenshot(page, "axum-app-login");
});

browserTest("a crash ends the session and keeps the inbox", async (app, page) => {
  await app.start();
  await page.goto(app.url);
  await logIn(page);
  await writeToSelf(page, "before");
  await app.kill();
  await app.start();
  await logIn(page);
  await eventually(() => messages(page), ["ada\nbefore"]);
});
