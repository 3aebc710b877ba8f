// Seeing trouble and undoing it. After each step the fingerprint is held to that of a model which was
// only ever sent the events that should be left.

import assert from "node:assert/strict";

import { PHONE, Server, browserTest, confirm, press, region, sees, simulatedOrders } from "./harness.js";

const FLIPPED = simulatedOrders(12_000, "flipped:9001-10000");

/** Where two events are on a timeline that starts at the first. */
async function placesOf(page, events, all) {
  await page.locator(".u-over").scrollIntoViewIfNeeded();
  const { x, y, width, height } = await page.locator(".u-over").boundingBox();
  return events.map((event) => ({ x: x + (width * event) / all, y: y + height / 2 }));
}

async function hasOnly(server, orders, ...ranges) {
  assert.equal((await server.state("m")).fingerprint, await server.fingerprintOf(orders, ...ranges));
}

browserTest("a burst is watched, quarantined by dragging, and released", async (test, open) => {
  const server = await Server.start(test);
  const send = await server.classifier("m", FLIPPED, { guard: "alert" });
  await send(1, 9000);
  const page = await open(server.url);
  await sees(page.getByRole("article", { name: "m" }), "Healthy");

  await send(9001, 9600);
  await region(page, "Open incidents").getByRole("link", { name: "returned is the opposite" }).click();
  await sees(region(page, "Incident"), "has learned the suspect events");
  await region(page, "A few of its events").getByRole("row").nth(20).waitFor();
  await hasOnly(server, FLIPPED, [1, 9600]);

  await send(9601, 12_000);
  await sees(region(page, "Incident"), "Not repaired");
  await page.getByRole("link", { name: "The whole model" }).click();
  await sees(page.locator(".tiles"), "12,000");
  const [from, to] = await placesOf(page, [9000, 10_000], 12_000);
  await page.mouse.move(from.x, from.y);
  await page.mouse.down();
  await page.mouse.move(to.x, to.y, { steps: 5 });
  await page.mouse.up();
  await press(page, "Quarantine these…");
  await sees(region(page, "Preview"), "within 9,001–10,000");
  await hasOnly(server, FLIPPED, [1, 12_000]);

  await press(page.getByRole("dialog"), "Quarantine");
  assert.ok(await page.getByLabel("Reason").evaluate((input) => input.validity.valueMissing));
  await page.getByLabel("Your name").fill("ada");
  await confirm(page, "Events taken out", "a broken feed", "Quarantine");
  await region(page, "Details").getByRole("row", { name: "Quarantine 1 ada a broken feed" }).waitFor();
  await sees(region(page, "Incidents"), "Repaired");
  await hasOnly(server, FLIPPED, [1, 9000], [10_001, 12_000]);

  await press(page, "Release…");
  await confirm(page, "Events put in", "to see it again", "Release");
  await sees(region(page, "Quarantines in force"), "No event is left out");
  await hasOnly(server, FLIPPED, [1, 12_000]);
});

browserTest("an alert's link leads to the incident, which the keyboard alone repairs", async (test, open) => {
  const server = await Server.start(test);
  await (
    await server.classifier("m", FLIPPED)
  )(1, 10_000);
  const page = await open(`${server.url}/#/models/m/incidents/latest`);
  await sees(region(page, "Incident"), "Incident 1 of");
  assert.equal(page.url(), `${server.url}/#/models/m/incidents/1`);

  const timeline = page.getByRole("application");
  for (let tabs = 0; !(await timeline.evaluate((it) => it === document.activeElement)); tabs++) {
    assert.ok(tabs < 20, "the timeline cannot be reached with Tab");
    await page.keyboard.press("Tab");
  }
  for (let step = 0; step < 9; step++) await page.keyboard.press("Shift+ArrowLeft");
  await sees(page, "9,001–10,000 · 1,000 events");
  await page.keyboard.press("Enter");
  await sees(region(page, "Preview"), "This closes incident 1");
  await page.keyboard.type("at night");
  await page.keyboard.press("Enter");
  await sees(region(page, "Incident"), "took out 1,000 events");
  await hasOnly(server, FLIPPED, [1, 9000]);
});

browserTest("on a phone a drift is accepted, a finger chooses events, and a rollback is made", async (test, open) => {
  const server = await Server.start(test);
  const send = await server.classifier("m", FLIPPED);
  await send(1, 5000);
  const { version } = await server.call("POST", "m/snapshot", {});
  await send(5001, 10_000);
  const page = await open(`${server.url}/#/models/m/incidents/1`, PHONE);
  await press(page, "Accept as drift…");
  await confirm(page, "This closes incident 1", "a real reversal", "Accept");
  await sees(region(page, "Incident"), "has been learned");
  await hasOnly(server, FLIPPED, [1, 10_000]);

  await page.getByRole("link", { name: "The whole model" }).click();
  await sees(page.locator(".tiles"), "10,000");
  const [touch, places] = [await page.context().newCDPSession(page), await placesOf(page, [2000, 4000, 6000], 10_000)];
  for (const [index, type] of ["touchStart", "touchMove", "touchMove", "touchEnd"].entries()) {
    await touch.send("Input.dispatchTouchEvent", { type, touchPoints: places.slice(index, index + 1) });
  }
  await sees(page, "2,001–6,000 · 4,000 events");

  await press(page, "Roll back…");
  await page.getByLabel("To", { exact: true }).selectOption(String(version));
  await confirm(page, "within 5,001–10,000", "it was not", "Roll back");
  await hasOnly(server, FLIPPED, [1, 5000]);
});

browserTest("a producer is blocked from its incident, and learning is paused", async (test, open) => {
  const orders = simulatedOrders(9000, "unit:6001-8000,column=amount,where=source=partner-7");
  const server = await Server.start(test);
  const send = await server.classifier("m", orders);
  await send(1, 7000);
  const page = await open(`${server.url}/#/models/m/incidents/1`);
  await sees(region(page, "Columns").getByRole("row").nth(1), "amount");
  await press(page, "Block source=partner-7…");
  await confirm(page, "Events affected", "cents", "Block");
  await press(page, "Quarantine its events…");
  await confirm(page, "This closes incident 1", "cents", "Quarantine");
  await send(7001, 8000);
  const good = orders.filter((row, event) => event <= 6000 || event > 8000 || !row.includes("partner-7"));
  const [beforePause, all] = [good.length - 1001, good.length - 1];
  await hasOnly(server, good, [1, beforePause]);

  await page.getByRole("link", { name: "The whole model" }).click();
  await press(page, "Unblock…");
  await confirm(page, "Events affected", "it is fixed", "Unblock");
  await press(page, "Pause…");
  await confirm(page, "Events affected", "to be safe", "Pause");
  await send(8001, 9000);
  await sees(page.locator(".chart"), "Paused");
  await hasOnly(server, good, [1, beforePause]);
  await press(page, "Resume learning…");
  await confirm(page, "within 8,001–9,000", "all is well", "Resume");
  await hasOnly(server, good, [1, all]);
});
