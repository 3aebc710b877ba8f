"""Bandits beside Vowpal Wabbit on logs and in closed loop, and beside River behind FastAPI over HTTP."""

import argparse
import itertools
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import vowpalwabbit  # type: ignore[import-untyped]

from service import call, median, serving, write_bodies, wrk
from speed import Run, run
from streams import CHUNK, STREAMS, sigmoid
from tables import EDDY, TARGET, print_head, print_row

DECISIONS = 200_000
EXPLORERS = {"epsilon-greedy": "--epsilon 0.05", "SquareCB": "--squarecb"}


def write_numbers(path: Path) -> None:
    """Ten actions of five numbers each, and a chance of a click that is bilinear in those and the context's ten."""
    rng = np.random.default_rng(4)
    weights = rng.normal(0, 0.2, (10, 5))
    shared = "shared |s " + " ".join(f"s{i}:%.3f" for i in range(10)) + "\n"
    action = "|a " + " ".join(f"a{i}:%.3f" for i in range(5)) + "\n"
    with path.open("w") as log:
        for _ in range(DECISIONS // CHUNK):
            contexts, offers = rng.normal(size=(CHUNK, 10)).round(3), rng.normal(size=(CHUNK, 10, 5)).round(3)
            chances = sigmoid(np.einsum("ni,ij,nkj->nk", contexts, weights, offers) - 1)
            shown = rng.integers(10, size=CHUNK)
            clicks = (rng.random(CHUNK) < chances[np.arange(CHUNK), shown]).astype(int)
            for context, offer, place, click in zip(contexts.tolist(), offers.tolist(), shown, clicks, strict=True):
                lines = [action % tuple(features) for features in offer]
                lines[place] = f"0:{-click}:0.1 {lines[place]}"
                log.write(shared % tuple(context) + "".join(lines) + "\n")


def write_articles(path: Path) -> None:
    """Eight of 300 articles, and nothing but categories. A reader's segment likes some topics."""
    dice = random.Random(5)
    likes = [[dice.uniform(0.05, 0.6) for _ in range(12)] for _ in range(20)]
    with path.open("w") as log:
        for _ in range(DECISIONS):
            segment, articles, shown = dice.randrange(20), dice.sample(range(300), 8), dice.randrange(8)
            lines = [f"|a article={one} topic={one % 12} author={one % 41}\n" for one in articles]
            lines[shown] = f"0:{-int(dice.random() < likes[segment][articles[shown] % 12])}:0.125 {lines[shown]}"
            reader = f"segment={segment} hour={dice.randrange(24)} device={dice.randrange(3)}"
            log.write(f"shared |s {reader}\n{''.join(lines)}\n")


def eddy(*arguments: object) -> Any:  # noqa: ANN401
    return json.loads(subprocess.run([EDDY, *map(str, arguments), "--json"], capture_output=True, check=True).stdout)


def on_logs(folder: Path, rounds: int) -> None:
    """Both rewards are IPS estimates of each policy as it learned, exploration included."""
    logs = {"`bandit`": folder / "bandit.vw", "`articles`": folder / "articles.vw"}
    for path, write in zip(logs.values(), (write_numbers, write_articles), strict=True):
        if not path.exists():
            write(path)
    logs["`coupons`, DSJSON"] = folder / "coupons.json"
    with logs["`coupons`, DSJSON"].open("w") as log:
        play = f"simulate coupons --events {DECISIONS} --explorer epsilon,epsilon=1 --format dsjson"
        subprocess.run([EDDY, *play.split()], stdout=log, check=True)
    store, core = folder / "bandits", {min(os.sched_getaffinity(0))}
    print_head("Log, one core", "VW epsilon-greedy", "`eval`", "`learn`", "Reward")
    for name, path in logs.items():
        crosses = "--dsjson -q :: --log_output stderr" if path.suffix == ".json" else "-q sa"
        peer = f"-m vowpalwabbit -d {path} --cb_explore_adf {EXPLORERS['epsilon-greedy']} {crosses}"
        learn = [EDDY, "learn", "bench", str(path), "--store", str(store)]
        commands = [[sys.executable, *peer.split()], [EDDY, "eval", str(path)], learn]
        runs: list[list[Run]] = [[] for _ in commands]
        for _, (command, results) in itertools.product(range(rounds), zip(commands, runs, strict=True)):
            shutil.rmtree(store, ignore_errors=True)
            path.read_bytes()
            results.append(run(command, core))
        theirs, *ours = (statistics.median(result.seconds for result in results) for results in runs)
        their_reward = -float(re.findall(r"average loss = (\S+)", runs[0][0].output)[0])
        rewards = f"{eddy('ope', path)['estimates']['ips']['value']:.4f} against {their_reward:.4f}"
        rates = [f"{DECISIONS / seconds / 1e3:,.0f}k/s, {theirs / seconds:.1f}x" for seconds in ours]
        print_row(name, f"{DECISIONS / theirs / 1e3:.0f}k/s", *rates, rewards)
    shutil.rmtree(store, ignore_errors=True)


def vw_in_closed_loop(table: pd.DataFrame, target: str, flags: str, seed: int) -> float:
    def feature(name: object, value: object) -> str:
        if isinstance(value, str):
            return " ".join(f"{name}={word}" for word in re.findall(r"\w+", value.lower()))
        return f"{name}:{value}"

    classes, dice, earned = list(table[target].unique()), random.Random(seed), 0
    model = vowpalwabbit.Workspace(f"--cb_explore_adf -q sa --quiet {flags}")
    for row in table.to_dict("records"):
        label = row.pop(target)
        lines = ["shared |s " + " ".join(feature(*cell) for cell in row.items() if not pd.isna(cell[1]))]
        lines += [f"|a class{place}" for place in range(len(classes))]
        chances = model.predict(lines)
        shown = dice.choices(range(len(classes)), chances)[0]
        reward = int(classes[shown] == label)
        lines[shown + 1] = f"0:{-reward}:{chances[shown]} {lines[shown + 1]}"
        model.learn(lines)
        earned += reward
    return earned / len(table)


def in_closed_loop(streams: list[str], rounds: int) -> None:
    print_head("Stream", "Rounds", "Actions", *(f"VW {name}" for name in EXPLORERS), "Eddy")
    rows = []
    for path, target in (stream.rsplit(":", 1) for stream in streams):
        table = pd.read_csv(path)
        row = [
            statistics.mean(vw_in_closed_loop(table, target, flags, seed) for seed in range(rounds))
            for flags in EXPLORERS.values()
        ]
        played = eddy("simulate", path, "--target", target, "--task", "decide", "--explorer=squarecb", "--runs", rounds)
        rows.append([*row, played["players"][0]["reward"] / played["events"]])
        counts = f"{len(table):,}", table[target].nunique()
        print_row(f"`{Path(path).name.split('.')[0]}`", *counts, *(f"{reward:.3f}" for reward in rows[-1]))
    print_row("Mean", "", "", *(f"{statistics.mean(column):.3f}" for column in zip(*rows, strict=True)))


def state(port: int, name: str) -> Any:  # noqa: ANN401
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/v1/models/{name}"
    ) as answer:
        return json.load(answer)


def over_http(folder: Path, rounds: int) -> None:
    """A decision has the twenty numbers of River's prediction as its context, and four actions."""
    STREAMS[0].write(folder)
    write_bodies(folder / f"{STREAMS[0].name}.csv", folder)
    actions = [{"id": f"coupon-{place}", "features": {"kind": f"kind-{place % 2}"}} for place in range(4)]
    with (folder / "predict").open() as questions, (folder / "decide").open("w") as asks:
        for line in questions:
            print(json.dumps({"context": json.loads(line)["features"], "actions": actions}), file=asks)
    store = folder / "served"
    shutil.rmtree(store, ignore_errors=True)
    uvicorn = [sys.executable, "-m", "uvicorn", "river_service:app", "--port", "PORT", "--no-access-log"]
    with serving(*uvicorn) as theirs, serving(EDDY, "serve", "--listen=127.0.0.1:PORT", f"--store={store}") as ours:
        wrk(theirs, "/learn", folder / "learn", 1)
        call(ours, "PUT", "m", b'{"task": "decide", "reward_window": "1s"}')
        peer, pairs = [], []
        for index in range(rounds):
            peer.append(wrk(theirs, "/predict", folder / "predict", 6))
            before = state(ours, "m")["decisions"]["accepted"]
            figures = wrk(ours, "/v1/models/m", folder / "decide", 6, "pairs.lua", str(index))
            start = time.perf_counter()
            while (now := state(ours, "m"))["decisions"]["open"]:
                time.sleep(0.02)
            # Any time beyond the last window's own is learning that had fallen behind.
            seconds = 6 + max(0, time.perf_counter() - start - 1)
            pairs.append({"rate": (now["decisions"]["accepted"] - before) / seconds, "p99": figures["p99"]})
        print_head("River's predictions a second", "p99", "Eddy's synced pairs a second", "p99", "Ratio")
        cells = [
            cell for side in (peer, pairs) for cell in (f"{median(side, 'rate'):,.0f}", f"{median(side, 'p99'):.1f} ms")
        ]
        print_row(*cells, f"{median(pairs, 'rate') / median(peer, 'rate'):.1f}x")
    shutil.rmtree(store)


def open_windows(folder: Path) -> None:
    store = folder / "served"
    serve = EDDY, "serve", "--listen=127.0.0.1:PORT", f"--store={store}"
    with serving(*serve) as port:
        call(port, "PUT", "m", b'{"task": "decide", "reward_window": "1d"}')
        for index in itertools.takewhile(lambda _: state(port, "m")["decisions"]["open"] < 1e6, itertools.count()):
            wrk(port, "/v1/models/m", folder / "decide", 3, "pairs.lua", str(index))
        process = subprocess.check_output(["pgrep", "-f", f"^{EDDY} serve --listen=127.0.0.1:{port}"], text=True)
        peak = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.strip()}/status").read_text())[0])
    start = time.perf_counter()
    with serving(*serve) as port:
        count, seconds = state(port, "m")["decisions"]["open"], time.perf_counter() - start
    print_head("Open windows", "The server's peak memory", "Restart")
    print_row(f"{count:,}", f"{peak / 1000:.0f} MB", f"{seconds:.1f} s")
    shutil.rmtree(store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["logs", "loop", "http"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=TARGET / "streams")
    parser.add_argument("streams", nargs="*", metavar="FILE:TARGET", help="tables of classes to play in closed loop")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if arguments.only in (None, "logs"):
        on_logs(folder, arguments.rounds)
    if arguments.only in (None, "loop") and arguments.streams:
        in_closed_loop(arguments.streams, arguments.rounds)
    if arguments.only in (None, "http"):
        over_http(folder, arguments.rounds)
        open_windows(folder)


if __name__ == "__main__":
    main()
