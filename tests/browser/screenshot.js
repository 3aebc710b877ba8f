// Makes the README's picture from the live demo: `node tests/browser/screenshot.js`, after a release build.

import { Server, browserTest, press, region, sees } from "./harness.js";

const WINDOW = { viewport: { width: 1280, height: 1010 }, deviceScaleFactor: 1.5, colorScheme: "dark" };

browserTest("docs/console.png", async (test, open) => {
  const server = await Server.start(test, { command: ["demo", "--serve"] });
  const page = await open(server.url, WINDOW);
  const pastEvent = async (event) => {
    while ((await server.state("returns")).events < event) await page.waitForTimeout(200);
  };
  await page.getByRole("link", { name: "returns", exact: true }).click();
  await pastEvent(15_000);
  await press(page, "A broken feed flips the labels");
  await sees(region(page, "Incidents"), "Repaired");
  await pastEvent(23_000);
  await press(page, "One partner sends amounts in cents");
  await page.mouse.move(0, 0);
  await pastEvent(24_500);
  await sees(region(page, "Columns"), "unusual");
  await page.screenshot({ path: "docs/console.png" });
});
