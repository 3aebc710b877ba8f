// A real server on loopback, and Chromium looking at it. `EDDY` names the binary.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { test as nodeTest } from "node:test";

import { chromium } from "playwright-core";

export const EDDY = resolve(process.env.EDDY ?? "target/release/eddy");
/** Nothing waits for a fixed time, so this only says when to give up. In milliseconds. */
const PATIENCE = 90_000;
export const DESKTOP = { viewport: { width: 1360, height: 900 } };
export const PHONE = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

/** Runs a command in a folder, and gives what it printed. */
export function eddy(folder, ...words) {
  return execFileSync(EDDY, words, { cwd: folder, env: {}, encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });
}

/** A folder that goes when the test ends. `test` is anything with an `after`. */
export function scratchFolder(test) {
  const folder = mkdtempSync(join(tmpdir(), "eddy-browser-"));
  test.after(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

export class Server {
  #references = 0;

  /** `command` is `serve`, or `demo --serve`. */
  static async start(test, { command = ["serve"], env = {}, folder } = {}) {
    const server = Object.assign(new Server(), { command, env, address: "127.0.0.1:0" });
    test.after(() => server.stop());
    server.folder = folder ?? scratchFolder(test);
    await server.launch();
    return server;
  }

  /** After a stop, it comes back at the same address. */
  async launch() {
    const options = { cwd: this.folder, env: this.env, stdio: ["ignore", "ignore", "pipe"] };
    this.process = spawn(EDDY, [...this.command, "--listen", this.address], options);
    let log = "";
    await new Promise((ready, failed) => {
      this.process.stderr.on("data", (more) => /ready[^]*\n/.test((log += more)) && ready());
      this.process.on("exit", () => failed(new Error(log))).on("error", failed);
    });
    this.address = /127\.0\.0\.1:\d+/.exec(log)[0];
    this.url = `http://${this.address}`;
  }

  async stop(signal = "SIGTERM") {
    if (this.process?.kill(signal)) await once(this.process, "exit");
  }

  /** `route` comes after `/v1/models/`. A string is sent as CSV. */
  async call(method, route, body) {
    const isCsv = typeof body === "string";
    const headers = { "content-type": isCsv ? "text/csv" : "application/json", connection: "close" };
    if (this.env.EDDY_ADMIN_TOKEN) headers.authorization = `Bearer ${this.env.EDDY_ADMIN_TOKEN}`;
    const response = await fetch(`${this.url}/v1/models/${route}`, {
      method,
      headers,
      body: isCsv ? body : JSON.stringify(body),
    });
    const answer = await response.text();
    assert.ok(response.ok, answer);
    return answer && JSON.parse(answer);
  }

  state(model) {
    return this.call("GET", model);
  }

  /** Makes a classifier of orders. Gives a function that sends it the rows from one number to another. */
  async classifier(model, orders, spec = {}) {
    await this.call("PUT", model, { task: "classify", target: "returned", ...spec });
    return (first, last) =>
      this.call("POST", `${model}/learn`, [orders[0], ...orders.slice(first, last + 1), ""].join("\n"));
  }

  /** The fingerprint of a new model that is sent only these ranges of rows. */
  async fingerprintOf(orders, ...ranges) {
    const model = `reference-${++this.#references}`;
    const send = await this.classifier(model, orders, { guard: "off" });
    for (const [first, last] of ranges) await send(first, last);
    return (await this.state(model)).fingerprint;
  }
}

/** Simulated orders as lines of CSV, so that row N is at N. */
export function simulatedOrders(events, ...faults) {
  const flags = faults.flatMap((fault) => ["--fault", fault]);
  return eddy(tmpdir(), "simulate", "orders", "--events", String(events), ...flags)
    .trimEnd()
    .split("\n");
}

export function launchBrowser() {
  const installed = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  const executablePath = process.env.CHROMIUM ?? installed ?? assert.fail("install chromium, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"], timeout: PATIENCE });
}

/** A page whose `complaints` are its errors, and its requests to anywhere but `origin`. */
export async function openPage(browser, origin, device = DESKTOP) {
  const context = await browser.newContext({ timezoneId: "UTC", ...device });
  const [page, complaints] = [await context.newPage(), []];
  context.setDefaultTimeout(PATIENCE);
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on(
    "request",
    (request) => request.url().startsWith(`${origin}/`) || complaints.push(`a request to ${request.url()}`),
  );
  return Object.assign(page, { complaints });
}

/**
 * A test with a browser of its own. `body` is given the test, and a function that opens a page at a URL.
 * No page may complain, but for the failed requests that `expected` matches.
 */
export function browserTest(name, body, expected = /$^/) {
  nodeTest(name, async (test) => {
    const [browser, pages] = [await launchBrowser(), []];
    try {
      await body(test, async (url, device) => {
        const page = await openPage(browser, url.startsWith("file:") ? "file:" : new URL(url).origin, device);
        pages.push(page);
        await page.goto(url);
        return page;
      });
      const complaints = pages.flatMap((page) => page.complaints);
      assert.deepEqual(
        complaints.filter((complaint) => !expected.test(complaint)),
        [],
      );
    } finally {
      await browser.close();
    }
  });
}

/** Waits until some words are in sight. */
export const sees = (within, words) => within.getByText(words).filter({ visible: true }).first().waitFor();

export const press = (within, name) => within.getByRole("button", { name, exact: true }).first().click();

export const region = (page, name) => page.getByRole("region", { name, exact: true });

/** Finishes the open dialog, once its preview shows these words. */
export async function confirm(page, previewed, reason, verb) {
  await sees(region(page, "Preview"), previewed);
  await page.getByLabel("Reason").fill(reason);
  await press(page.getByRole("dialog"), verb);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}
