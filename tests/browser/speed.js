// Times the console on a model of 10M events and 200 columns, and the server with and without it open:
// `node tests/browser/speed.js`, after a release build. It needs wrk, Linux, and about 3 GB of temporary disk.
// A console that is open elsewhere is its request, once a second, without the browser's own work.
// `EDDY_BENCH_DIR` names a folder in which to keep the model between runs.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";

import { EDDY, Server, browserTest, region, scratchFolder, sees } from "./harness.js";

const [EVENTS, COLUMNS, ROWS_AT_ONCE] = [10_000_000, 200, 50_000];
const [OPENINGS, ROUNDS, LOAD_SECONDS, IDLE_SECONDS] = [7, 7, 3, 15];
const NAMES = Array.from({ length: COLUMNS }, (_, column) => `x${column}`);

const median = (values) => [...values].sort((left, right) => left - right)[values.length >> 1];
const spread = (values) => [median(values), Math.min(...values), Math.max(...values)].map(Math.round);

function row() {
  const cells = NAMES.map(() => Math.floor(100 * Math.random()));
  return [...cells, Number(cells[0] + cells[1] + 100 * Math.random() > 150)];
}

async function learnWideModel(folder) {
  const rows = Buffer.from(Array.from({ length: ROWS_AT_ONCE }, () => `${row()}\n`).join(""));
  const options = { cwd: folder, stdio: ["pipe", "ignore", "inherit"] };
  const learner = spawn(EDDY, ["learn", "wide", "-", "--target", "y"], options);
  learner.stdin.write(`${NAMES},y\n`);
  for (let sent = 0; sent < EVENTS; sent += ROWS_AT_ONCE) await new Promise((done) => learner.stdin.write(rows, done));
  learner.stdin.end();
  await once(learner, "exit");
}

/** From the start of navigation, in a page with no cache, until the timeline and the monitors have been painted. */
async function timeOpening(open, url) {
  const page = await open(url);
  await page.locator("canvas").waitFor();
  await sees(region(page, "Columns"), "x199");
  const painted = await page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => done(performance.now()))),
  );
  await page.close();
  return painted;
}

async function load(server, route) {
  const url = `${server.url}/v1/models/wide/${route}`;
  const flags = [
    "-t1",
    "-c64",
    `-d${LOAD_SECONDS}s`,
    "-s",
    "tests/bench/post.lua",
    url,
    "--",
    `${server.folder}/${route}`,
  ];
  const { stdout } = await promisify(execFile)("wrk", flags);
  const figures = JSON.parse(stdout.trim().split("\n").at(-1));
  if (figures.failed) throw new Error(`${figures.failed} requests failed`);
  return figures.rate;
}

/** In percent of one core, whose time is counted in hundredths of a second. */
async function processorShare(server) {
  const used = () => {
    const fields = readFileSync(`/proc/${server.process.pid}/stat`, "utf8").split(" ");
    return Number(fields[13]) + Number(fields[14]);
  };
  const before = used();
  await new Promise((done) => setTimeout(done, 1000 * IDLE_SECONDS));
  return (used() - before) / IDLE_SECONDS;
}

browserTest("the console's speed", async (test, open) => {
  const folder = process.env.EDDY_BENCH_DIR ?? scratchFolder(test);
  if (!existsSync(`${folder}/eddy-data`)) await learnWideModel(folder);
  const server = await Server.start(test, { folder });
  const url = `${server.url}/#/models/wide?latest=all&columns=all`;
  console.log("events:", (await server.state("wide")).events);

  const openings = [];
  while (openings.length < OPENINGS) openings.push(await timeOpening(open, url));
  console.log("milliseconds to open (median, least, most):", ...spread(openings));

  const [idle, page] = [await processorShare(server), await open(url)];
  console.log("percent of a core that the idle server uses, closed and open:", idle, await processorShare(server));

  for (const route of ["predict", "learn"]) {
    const body = (cells) => ({
      features: Object.fromEntries(NAMES.map((name, column) => [name, cells[column]])),
      target: route === "learn" ? cells[COLUMNS] : undefined,
    });
    writeFileSync(`${folder}/${route}`, Array.from({ length: 5000 }, () => JSON.stringify(body(row()))).join("\n"));
    const rates = { closed: [], "open elsewhere": [], "open on the same cores": [] };
    for (let round = 0; round < ROUNDS; round++) {
      await page.goto("about:blank");
      rates.closed.push(await load(server, route));
      const polling = setInterval(() => server.call("GET", "wide/overview"), 1000);
      rates["open elsewhere"].push(await load(server, route));
      clearInterval(polling);
      await page.goto(url);
      await page.locator("canvas").waitFor();
      rates["open on the same cores"].push(await load(server, route));
    }
    for (const [state, all] of Object.entries(rates)) console.log(`${route} a second, ${state}:`, ...spread(all));
  }
});
