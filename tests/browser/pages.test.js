// The states that a page can be in, users' text, and who can read the pages.

import assert from "node:assert/strict";

import axe from "axe-core";

import { DESKTOP, PHONE, Server, browserTest, confirm, press, region, sees, simulatedOrders } from "./harness.js";

const ORDERS = simulatedOrders(7000, "flipped:3001-4000", "unit:6001-,column=amount,where=source=partner-7");

browserTest("markup in a column's name, a value and a reason stays text", async (test, open) => {
  const [column, value, reason] = ["<img src=x onerror=alert(1)>", "<script>alert(2)</script>", "<u>why</u>\u202e"];
  const orders = ORDERS.map((row) => row.replace("amount", column).replace("partner-7", value));
  orders[100] = "<u>broken</u>";
  const server = await Server.start(test);
  await (
    await server.classifier("m", orders)
  )(1, 7000);
  const page = await open(server.url);
  const hasNoMarkup = async () => assert.equal(await page.locator("#console :is(u, script, img[src=x])").count(), 0);

  await page.getByRole("link", { name: `${column} is about 1000 times` }).click();
  await sees(region(page, "Columns"), column);
  await sees(region(page, "A few of its events"), value);
  await page.locator(".chart-notes .shade").last().hover({ force: true });
  await sees(page.locator(".chart-tip"), value);
  await hasNoMarkup();
  await press(page, "Quarantine its events…");
  await confirm(page, "Events taken out", reason, "Quarantine");
  const shown = { history: "<u>why</u>\\u{202e}", quarantined: value, rejected: "<u>broken</u>", learned: column };
  for (const [tab, words] of Object.entries(shown)) {
    await page.goto(`${server.url}/#/models/m?tab=${tab}`);
    await sees(region(page, "Details"), words);
    await hasNoMarkup();
  }
});

browserTest(
  "the policy lets no string become markup, and nothing inline run",
  async (test, open) => {
    const server = await Server.start(test);
    const policy = (await fetch(server.url)).headers.get("content-security-policy");
    assert.match(policy, /^default-src 'none'; script-src 'self';.* frame-ancestors 'none';/);
    assert.doesNotMatch(policy, /unsafe|\*|data:|https?:/);
    const page = await open(server.url);
    await assert.rejects(
      page.evaluate(() => (document.body.innerHTML = "<b>bold</b>")),
      /TrustedHTML/,
    );
  },
  /TrustedHTML/,
);

browserTest(
  "a link asks for the token, and then leads where it did",
  async (test, open) => {
    const env = { EDDY_ADMIN_TOKEN: "admin-token-of-the-test", EDDY_APP_TOKEN: "app-token-of-the-test" };
    const server = await Server.start(test, { env });
    await (
      await server.classifier("m", ORDERS)
    )(1, 5000);
    const page = await open(`${server.url}/#/models/m/incidents/1`);
    for (const [token, answer] of [
      ["not-a-token", "does not know that token"],
      [env.EDDY_APP_TOKEN, "needs the admin's"],
      [env.EDDY_ADMIN_TOKEN, "The guard took out"],
    ]) {
      await page.getByLabel("Admin token").fill(token);
      await page.keyboard.press("Enter");
      await sees(page, answer);
    }
    await page.reload();
    await sees(page, "The guard took out");
    await press(page, "Sign out");
    await page.getByLabel("Admin token").waitFor();
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  },
  /status of 40[13]/,
);

browserTest(
  "a page is empty, loads, outlives the server, and says what is wrong",
  async (test, open) => {
    const server = await Server.start(test);
    const page = await open(server.url);
    await sees(page, "No models yet");
    const send = await server.classifier("m", ORDERS);
    await sees(page, "No events yet");

    const held = new Promise((caught) => page.route("**/m/overview*", caught, { times: 1 }));
    await page.getByRole("link", { name: "m", exact: true }).click();
    await page.getByRole("status", { name: "Loading" }).waitFor();
    await (await held).continue();
    await sees(page, "The timeline starts with the first event");

    await send(1, 5000);
    await sees(page.locator(".chart"), "Incident 1");
    await server.stop("SIGKILL");
    await sees(page.getByRole("alert"), "What is shown may be out of date");
    await server.launch();
    await page.getByText("out of date").waitFor({ state: "detached" });
    await sees(page.locator(".chart"), "Incident 1");

    await press(page, "Quarantine…");
    await page.getByLabel("Only those with").fill("sorce=app");
    await sees(region(page, "Preview"), "no column sorce");
    assert.ok(await page.getByRole("button", { name: "Quarantine", exact: true }).isDisabled());
    for (const path of ["models/nothing", "models/m/incidents/9", "nowhere"]) {
      await page.goto(server.url);
      await page.goto(`${server.url}/#/${path}`);
      await page.getByRole("heading", { name: "Not found" }).waitFor();
    }
  },
  /^Failed to load resource/,
);

browserTest("the pages pass axe, and fit, in light on a desktop and in dark on a phone", async (test, open) => {
  const server = await Server.start(test);
  await (
    await server.classifier("m", ORDERS)
  )(1, 7000);
  for (const [device, colorScheme] of [
    [DESKTOP, "light"],
    [PHONE, "dark"],
  ]) {
    const page = await open(server.url, { ...device, colorScheme });
    const isFit = async (words) => {
      await sees(page, words);
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() => window.axe.run());
      assert.deepEqual(
        violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        [],
      );
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), device.viewport.width);
    };
    await isFit("Open incidents");
    await page.goto(`${server.url}/#/models/m`);
    await isFit("Quarantines in force");
    await page.getByRole("link", { name: "See incident 2" }).click();
    await isFit("delivery_days");
    await press(page, "Quarantine its events…");
    await isFit("Events taken out");

    await page.keyboard.press("Escape");
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const before = await background();
    await press(page, "Theme: auto");
    if (colorScheme === "light") await press(page, "Theme: light");
    await page.reload();
    await sees(page, `Theme: ${colorScheme === "light" ? "dark" : "light"}`);
    assert.notEqual(await background(), before);
  }
});
