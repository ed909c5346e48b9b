import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { browserTest, eventually, screenshot } from "../../harness/browser.mjs";

/** @typedef {import("../../harness/browser.mjs").Page} Page */

const ABANDONED = "Abandoned: the job or its server died.";
/** Prints its process id, and then nothing. */
const SILENT = ["sh", "-c", "echo $$; exec sleep 120"];

const lines = (/** @type {Page} */ page) => page.locator(".stdout").allTextContents();
const showsStatus = (/** @type {Page} */ page, /** @type {string} */ text) =>
  page.getByRole("status").getByText(text, { exact: true }).waitFor();

/** Gives the run's first line. @param {Page} page @param {string} url */
async function startRun(page, url) {
  await page.goto(url);
  await page.getByRole("button", { name: "New run" }).click();
  return page.locator(".stdout").first().textContent();
}

browserTest("a reload in mid-run shows everything and carries on", async (app, page) => {
  await app.start({ args: ["sh", "-c", "n=0; while echo $((n += 1)); do sleep 0.05; done"] });
  await startRun(page, app.url);
  await page.locator(".stdout").nth(5).waitFor();
  await page.reload();
  await page.locator(".stdout").nth(5).waitFor();
  const replayed = (await lines(page)).length;
  await page
    .locator(".stdout")
    .nth(replayed + 10)
    .waitFor();

  const shown = await lines(page);
  assert.deepEqual(
    shown,
    shown.map((_, index) => `${index + 1}\n`),
  );
  await showsStatus(page, "Running");
});

browserTest("Stop kills a job that prints nothing", async (app, page) => {
  await app.start({ args: SILENT });
  const pid = Number(await startRun(page, app.url));
  const isAlive = () => existsSync(`/proc/${pid}`);
  assert(isAlive());
  await page.getByRole("button", { name: "Stop" }).click();
  await showsStatus(page, "Stopped");
  await eventually(isAlive, false);
});

browserTest("a job that is killed shows as abandoned", async (app, page) => {
  await app.start({ args: SILENT });
  const pid = Number(await startRun(page, app.url));
  assert(pid > 1);
  process.kill(pid, "SIGKILL");
  await showsStatus(page, ABANDONED);
});

browserTest("a run whose server crashed shows as abandoned", async (app, page) => {
  await app.start({ env: { JOB_IDLE_SECONDS: "3" } });
  await startRun(page, app.url);
  await page.locator(".stdout").nth(3).waitFor();
  await screenshot(page, "job-output");
  await app.kill();
  await showsStatus(page, "Reconnecting…");
  const before = await lines(page);
  await app.start();
  await showsStatus(page, ABANDONED);

  const after = await lines(page);
  assert.deepEqual(after.slice(0, before.length), before);
  assert.equal(new Set(after).size, after.length);
});

browserTest("a finished run is replayed until it expires", async (app, page) => {
  const args = ["printf", "<b>one</b>\\ntwo\\n"];
  await app.start({ args });
  await startRun(page, app.url);
  await showsStatus(page, "Finished with exit code 0");
  const kept = page.url();

  // A run keeps the settings that it began with, so only the second one expires.
  await app.kill();
  await app.start({ args, env: { JOB_KEEP_SECONDS: "1" } });
  await page.getByRole("button", { name: "New run" }).click();
  await page.waitForURL((url) => url.href !== kept);
  await eventually(async () => {
    await page.reload();
    await page
      .getByRole("status")
      .getByText(/Finished|expired/)
      .waitFor();
    return [await page.getByRole("status").textContent(), await lines(page)];
  }, ["This run has expired, or never was.", []]);

  await page.goto(kept);
  await showsStatus(page, "Finished with exit code 0");
  assert.deepEqual(await lines(page), ["<b>one</b>\n", "two\n"]);
});
