// Faults on purpose: the demo, a drill, and a drill's report.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

import { Server, browserTest, eddy, press, region, scratchFolder, sees, simulatedOrders } from "./harness.js";

browserTest(
  "the demo's button injects a fault, which the guard repairs",
  async (test, open) => {
    const server = await Server.start(test, { command: ["demo", "--serve"] });
    const page = await open(server.url);
    await page.getByRole("link", { name: "returns", exact: true }).click();
    await press(page, "A broken feed flips the labels");
    await sees(region(page, "Quarantines in force"), "guard: returned");
    await sees(region(page, "Incidents"), "Repaired");

    await page.goto(`${server.url}/#/models/coupons`);
    await sees(region(page, "Actions"), "free-shipping");
    await sees(region(page, "Reward join"), "Joining");
    await server.stop();
    assert.equal(server.process.exitCode, 0);
  },
  /ERR_CONNECTION/,
);

browserTest(
  "a drill is started on a scratch copy, watched and thrown away",
  async (test, open) => {
    const server = await Server.start(test);
    await (
      await server.classifier("m", simulatedOrders(8000))
    )(1, 8000);
    const [page, before] = [await open(`${server.url}/#/models/m`), await server.state("m")];
    await press(page, "Drill…");
    await page.getByLabel("Fault").selectOption("unit");
    await page.getByLabel("Column", { exact: true }).selectOption("items");
    await press(page, "Start the drill");
    await sees(page, "The drill passed");
    await sees(region(page, "Incidents"), "items is about 1000 times its usual size");

    await press(page, "Delete the copy");
    await page.waitForURL("**/models/m");
    await assert.rejects(server.state("drill-m"), /no model/);
    assert.deepEqual(await server.state("m"), before);
  },
  /status of (404|503)/,
);

browserTest("a report draws its chart with nothing but its own file", async (test, open) => {
  const folder = scratchFolder(test);
  eddy(folder, "drill", `${process.cwd()}/config/drills/flipped-labels.toml`);
  const page = await open(pathToFileURL(`${folder}/eddy-drills.html`).href);
  await page.locator(".chart-notes .shade").hover({ force: true });
  await sees(page.locator(".chart-tip"), "no guard");
  await sees(page.locator(".chart-tip"), "bad events");
});
