"""The scenario `fraud`: scores beside Vowpal Wabbit's, the guard through nightly batches, and many open joins."""

import argparse
import csv
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score, log_loss  # type: ignore[import-untyped]

from service import call, free_port
from speed import run
from tables import EDDY, print_head, print_row

A_DAY, WINDOW = 5000, 7
SPEC = ["--target", "fraud", "--time", "time", "--id", "order", "--ignore", "customer"]
SPEC += ["--label-window", f"{WINDOW}d", "--default-target", "0"]
NUMBERS = ["amount", "items", "account_days", "failed_payments", "ships_elsewhere"]
# When it is tuned, the peer is given the best of these, chosen afterwards for each figure.
PEER_RATES = [0.25, 0.5, 1, 2]
DEAD_NIGHTS, BAD_DAYS = range(38, 42), range(33, 35)
PARTNER = "unit:1-,column=amount,factor=100,where=source=partner-7"


def eddy(folder: Path, *arguments: object, given: str = "") -> str:
    command = [EDDY, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def state(folder: Path, *arguments: object, given: str = "") -> dict[str, Any]:
    found: dict[str, Any] = json.loads(eddy(folder, *arguments, "--json", given=given))
    return found


def vw_features(order: dict[str, str], is_picked: bool) -> str:
    """The calendar as Eddy reads it; or only the hour, which is the part that the scenario uses."""
    time = datetime.fromisoformat(order["time"])
    calendar = [f"h={time.hour}", f"d={time.weekday()}", f"w={time.weekday()}-{time.hour}", f"m={time.month}"]
    words = [f"{name}={order[name]}" for name in ("source", "country", "payment")] + calendar[: 1 if is_picked else 4]
    return " ".join(words + [f"{name}:{order[name]}" for name in NUMBERS])


def peer(
    folder: Path, orders: list[dict[str, str]], is_picked: bool, rates: list[float]
) -> list[tuple[float, float, float]]:
    """PR-AUC, log loss and seconds, at each rate."""
    wait, features, figures = WINDOW * A_DAY, [vw_features(order, is_picked) for order in orders], []
    with (folder / "all.vw").open("w") as out:
        for order, learned, asked in zip(orders, features, features[wait:], strict=False):
            print(f"{2 * int(order['fraud']) - 1} | {learned}\n| {asked}", file=out)
    truth = [int(order["fraud"]) for order in orders[wait:]]
    for rate in rates:
        flags = f"--loss_function logistic --link logistic --quiet -l {rate} -d {folder}/all.vw -p {folder}/p.vw"
        seconds = run([sys.executable, "-m", "vowpalwabbit", *flags.split()], os.sched_getaffinity(0)).seconds
        chances = np.loadtxt(folder / "p.vw")[1::2]
        figures.append((average_precision_score(truth, chances), log_loss(truth, chances), seconds))
    return figures


def scores(folder: Path, seed: int, days: int) -> None:
    """Each order is predicted when it is placed, and learned a window later, by both."""
    text, wait = eddy(folder, "simulate", "fraud", "--events", days * A_DAY, "--seed", seed), WINDOW * A_DAY
    (folder / "all.csv").write_text(text)
    orders, flags = list(csv.DictReader(io.StringIO(text))), ["--label-time", "settled", "--predictions"]
    ours = run([EDDY, "eval", str(folder / "all.csv"), *SPEC, *flags, str(folder / "p.csv")], os.sched_getaffinity(0))
    answers = list(csv.DictReader((folder / "p.csv").open()))[wait:]
    chances = [abs(1 - int(one["prediction"]) - float(one["probability"])) for one in answers]
    truth = [int(order["fraud"]) for order in orders[wait:]]
    (usual,), tuned = peer(folder, orders, False, [0.5]), peer(folder, orders, True, PEER_RATES)
    print_row(
        seed,
        *(f"{area:.3f}" for area in (average_precision_score(truth, chances), usual[0], max(it[0] for it in tuned))),
        *(f"{loss:.4f}" for loss in (log_loss(truth, chances), usual[1], min(it[1] for it in tuned))),
        f"{usual[2] / ours.seconds:.1f}x",
    )


def nights(folder: Path, seed: int, fault: str, days: int) -> dict[str, Any]:
    """A month of history, and then each day's orders and each night's chargebacks. Nobody steps in."""
    shutil.rmtree(folder / "eddy-data", ignore_errors=True)
    for day in ["1-30", *range(31, days + 1)]:
        spoiled = ["--fault", PARTNER] if fault == "partner" and day in BAD_DAYS else []
        (folder / "day.csv").write_text(eddy(folder, "simulate", "fraud", "--days", day, "--seed", seed, *spoiled))
        eddy(folder, "learn", "m", "day.csv", *SPEC)
        if day != "1-30" and not (fault == "feed" and day in DEAD_NIGHTS):
            eddy(
                folder,
                "label",
                "m",
                "-",
                given=eddy(folder, "simulate", "fraud", "--days", day, "--seed", seed, "--labels"),
            )
    found = state(folder, "status", "m")
    replayed = state(folder, "eval", "-", "--like", "m", given=eddy(folder, "events", "m"))
    events = [json.loads(line) for line in eddy(folder, "events", "m", "--quarantined").splitlines()]
    true = csv.DictReader(io.StringIO(eddy(folder, "simulate", "fraud", "--events", days * A_DAY, "--seed", seed)))
    is_bad = [
        event["fraud"] != int(order["fraud"]) or event["amount"] != float(order["amount"])
        for event, order in zip(events, true, strict=False)
    ]
    return {
        "is_exact": replayed["fingerprint"] == found["fingerprint"],
        "is_caught": any(one["outcome"] == "burst" for one in found["incidents"]),
        "is_early": any(one["subject"] == "arrivals" for one in found["incidents"]),
        "incidents": len(found["incidents"]),
        "bad": sum(is_bad),
        "bad_out": sum(bad and "_quarantine" in event for bad, event in zip(is_bad, events, strict=True)),
        "out": sum("_quarantine" in event for event in events),
    }


def guard(folder: Path, seeds: range, days: int) -> None:
    print_head(
        "Fault", "Runs", "Incidents", "Caught on arrival", "Repaired", "Exact", "Bad events out", "All events out"
    )
    for fault, title in [
        ("", "None"),
        ("feed", "No batch for four nights"),
        ("partner", "A partner in cents for two days"),
    ]:
        runs = [nights(folder, seed, fault, days) for seed in seeds]
        total = {key: sum(one[key] for one in runs) for key in runs[0]}
        counts = [total[key] for key in ("incidents", "is_early", "is_caught", "is_exact")]
        print_row(title, len(runs), *counts, f"{total['bad_out']:,} of {total['bad']:,}", f"{total['out']:,}")


def peak_memory(process: subprocess.Popen[bytes]) -> str:
    _, _, usage = os.wait4(process.pid, 0)
    return f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def joins(folder: Path, count: int) -> None:
    print_head("Step", "Waiting", "Seconds", "Peak memory")
    shutil.rmtree(folder / "eddy-data", ignore_errors=True)
    with (folder / "open.csv").open("w") as out:
        out.write("order,amount,source,fraud\n")
        out.writelines(f"o-{order},{order * 7919 % 1000}.5,s{order % 5},\n" for order in range(count))
    flags = [*SPEC[:2], "--task", "classify", "--id", "order", "--label-window", "21d", "--default-target", "0"]
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    memory = peak_memory(
        subprocess.Popen([EDDY, "learn", "m", "open.csv", *flags], cwd=folder, stdout=quiet, stderr=quiet)
    )
    print_row(
        "`learn`",
        f"{state(folder, 'status', 'm')['labels']['waiting']:,}",
        f"{time.perf_counter() - start:.0f}",
        memory,
    )

    for step, ids in [
        ("`serve`, more predictions, and a kill", []),
        ("`serve` again, and labels", [0, count // 2, count, count + 999]),
    ]:
        port, start = free_port(), time.perf_counter()
        server = subprocess.Popen([EDDY, "serve", "--listen", f"127.0.0.1:{port}"], cwd=folder, stderr=subprocess.PIPE)
        while server.stderr and b"ready" not in server.stderr.readline():
            pass
        ready = time.perf_counter() - start
        for order in [] if ids else range(count, count + 1000):
            call(port, "POST", "m/predict", json.dumps({"id": f"o-{order}", "features": {"amount": 1}}).encode())
        for order in ids:
            call(port, "POST", "m/label", json.dumps({"id": f"o-{order}", "target": 1}).encode())
        waiting = json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/v1/models/m"))["labels"]["waiting"]
        os.kill(server.pid, 9)
        print_row(step, f"{waiting:,}", f"{ready:.0f} to start", peak_memory(server))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["scores", "guard", "joins"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 110], metavar=("FIRST", "END"))
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--joins", type=int, default=10_000_000)
    arguments = parser.parse_args()
    seeds = range(*arguments.seeds)
    with tempfile.TemporaryDirectory() as name:
        if "scores" in arguments.parts:
            print_head("Seed", "PR-AUC", "VW", "VW tuned", "Log loss", "VW", "VW tuned", "Speed")
            for seed in seeds[:5]:
                scores(Path(name), seed, arguments.days)
        if "guard" in arguments.parts:
            guard(Path(name), seeds, arguments.days)
        if "joins" in arguments.parts:
            joins(Path(name), arguments.joins)


if __name__ == "__main__":
    main()
