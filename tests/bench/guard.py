"""Measures the guard: writes a drill for each stream, fault and position, and sums up `eddy drill --json`."""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from guard_streams import DEVELOPMENT, UNSEEN, Stream
from tables import EDDY, TARGET, print_head, print_row

Result = dict[str, Any]
GROSS = ("flipped", "shuffled", "stuck")
KINDS = {"labels": GROSS, "one producer": ("producer",), "inputs": ("unit", "zeroed", "missing")}
FIRST_POSITION = 4000
AFTERMATH = 2000


@dataclass
class Burst:
    stream: str
    kind: str
    found: Result


def fault(stream: Stream, kind: str, first: int, length: int) -> Result:
    events = f"{first}-{first + length - 1}"
    if kind == "producer":
        return {"kind": "flipped", "events": events, "where": "producer=p2"}
    return {"kind": kind, "events": events} | ({} if kind in GROSS else {"column": stream.column})


def drill(stream: Stream, csv: Path, **more: object) -> Result:
    model = {"target": "y", "ignore": ["producer"]} | stream.model
    return {"model": model, "stream": {"file": str(csv)}, "expect": {"max_incidents": 1_000_000}} | more


def run(drills: list[Result]) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.toml") for index in range(len(drills))]
        for file, one in zip(files, drills, strict=True):
            file.write_text(tomli_w.dumps(one))
        done = subprocess.run(
            [EDDY, "drill", "--json", *files], cwd=folder, capture_output=True, text=True, check=False
        )
    # Each drill checks that its repair was exact.
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    results: list[Result] = json.loads(done.stdout)["drills"]
    return results


def bursts(stream: Stream, csv: Path, events: int, length: int, arguments: argparse.Namespace) -> list[Burst]:
    draw = random.Random(f"{arguments.seed} {stream.name} {length}")
    kinds = [kind for group in KINDS.values() for kind in group if length > 200 or kind in GROSS]
    # A stream with no inputs has only its labels to spoil.
    kinds = [kind for kind in kinds if stream.column != "y" or kind not in KINDS["inputs"]] * arguments.positions
    firsts = [draw.randrange(FIRST_POSITION, events - length - AFTERMATH) for _ in kinds]
    drills = [drill(stream, csv, faults=[fault(stream, *pair, length)]) for pair in zip(kinds, firsts, strict=True)]
    for one, first in zip(drills, firsts, strict=True):
        one["stream"] |= {"events": first + length + AFTERMATH, "seed": first}
    return [Burst(stream.name, kind, result["faults"][0]) for kind, result in zip(kinds, run(drills), strict=True)]


def share(values: Iterable[float]) -> str:
    return f"{statistics.mean(values):.1%}"


def removed(found: list[Burst]) -> float:
    """Each stream counts alike, since their errors have different units."""

    def of_stream(name: str) -> float:
        own = [burst.found for burst in found if burst.stream == name]
        without = sum(one["damage_unguarded"] for one in own)
        return float((without - sum(one["damage_guarded"] for one in own)) / abs(without))

    return statistics.mean(map(of_stream, {burst.stream for burst in found}))


def print_bursts(title: str, found: list[Burst]) -> None:
    faults = [burst.found for burst in found]
    delays = [one["events_to_detect"] for one in faults if one["events_to_detect"] is not None]
    gross = [burst for burst in found if burst.kind in GROSS]
    print_row(
        title,
        len(faults),
        f"{len(delays) / len(faults):.1%}",
        f"{statistics.median(delays):.0f}" if delays else "",
        share(one["bad_quarantined"] for one in faults),
        f"{statistics.mean(one['good_quarantined'] for one in faults):.0f}",
        share(one["edge_error"] is not None and one["edge_error"] <= 30 for one in faults),
        f"{removed(gross):.1%}" if gross else "",
    )


def print_clean(stream: Stream, result: Result) -> None:
    errors = result["errors"]
    extra = errors["guarded"] - errors["unguarded"]
    classifies = result["task"] == "classify"
    cost = f"{100 * extra / errors['labelled']:+.2f} points" if classifies else f"{extra / errors['unguarded']:+.2%}"
    quarantined = f"{result['quarantined'] / result['events']:.1%}"
    print_row(f"`{stream.name}`", result["events"], len(result["incidents"]), quarantined, cost)


def print_false_alarms(streams: list[Stream], arguments: argparse.Namespace) -> None:
    print_head("Clean, long", "Events", "Incidents", "Quarantined", "Cost")
    for stream in streams:
        file = arguments.folder / f"{stream.name}-long.csv"
        if not file.exists():
            stream.write(file, arguments.development, drawn=2_000_000)
        print_clean(stream, run([drill(stream, file)])[0])


def print_lasting(stream: Stream, folder: Path) -> None:
    """Changes that last, and a dead feed, in the long form of a stream."""
    file = folder / f"{stream.name}-long.csv"
    faults: dict[str, Result] = {
        "Abrupt drift": {"kind": "abrupt", "events": "15001-", "column": stream.column},
        "An unrelated concept": {"kind": "abrupt", "events": "15001-"},
        "Gradual drift": {"kind": "gradual", "events": "15001-25000"},
        "A reversal": {"kind": "abrupt", "events": "15001-", "column": "y"},
    }
    drills = [drill(stream, file, faults=[one]) for one in faults.values()]
    for one in drills:
        one["stream"]["events"] = 40_000
    drills.append(drill(stream, file, faults=[{"kind": "stuck", "events": "900001-1100000"}]))
    print_head(f"`{stream.name}`", "Outcomes", "Quarantined", "Errors, guarded less unguarded", "In the last 2,000")
    for title, result in zip([*faults, "A dead feed of 200,000 in 2M"], run(drills), strict=True):
        outcomes = ", ".join(incident["outcome"] for incident in result["incidents"]) or "no alarm"
        extra = (f"{result[key]['guarded'] - result[key]['unguarded']:+.0f}" for key in ("errors", "final_errors"))
        print_row(title, outcomes, result["quarantined"], *extra)


def measure(group: str, streams: list[Stream], arguments: argparse.Namespace) -> None:
    files = [arguments.folder / f"{stream.name}.csv" for stream in streams]
    for stream, file in zip(streams, files, strict=True):
        if not file.exists():
            stream.write(file, arguments.development)
    clean = run([drill(stream, file) for stream, file in zip(streams, files, strict=True)])
    print_head(f"Clean, {group}", "Events", "Incidents", "Quarantined", "Cost")
    for stream, result in zip(streams, clean, strict=True):
        print_clean(stream, result)
    if group == "runs":
        return

    def at_length(length: int) -> list[Burst]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            sizes = [result["events"] for result in clean]
            each = pool.map(partial(bursts, length=length, arguments=arguments), streams, files, sizes)
            return [burst for found in each for burst in found]

    found = at_length(1000)
    titles = ["Bursts", "Detected", "Median delay", "Bad quarantined", "Good, a burst", "Edges within 30"]
    print_head(f"Bursts, {group}", *titles, "Damage removed")
    print_bursts("All, of 1,000", found)
    for title, kinds in KINDS.items():
        print_bursts(title.capitalize(), [burst for burst in found if burst.kind in kinds])
    print_bursts("Labels, of 200", at_length(200))
    for stream in streams if arguments.each else []:
        for title, kinds in ({kind: (kind,) for kind in GROSS} | KINDS).items():
            if own := [burst for burst in found if burst.stream == stream.name and burst.kind in kinds]:
                print_bursts(f"`{stream.name}`, {title}", own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*", help="names of streams or groups; default all")
    parser.add_argument("--development", type=Path, metavar="DATA", help="use those streams; DATA has their files")
    parser.add_argument("--positions", type=int, default=20, help="for each stream and fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", action="store_true", help="add a row for each stream and fault")
    parser.add_argument("--folder", type=Path, default=TARGET / "guard-streams")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for group, streams in (DEVELOPMENT if arguments.development else UNSEEN).items():
        if asked := [one for one in streams if not arguments.streams or {group, one.name} & {*arguments.streams}]:
            measure(group, asked, arguments)
        if group == "stationary" and (not arguments.streams or "long" in arguments.streams):
            print_false_alarms(streams, arguments)
            print_lasting(streams[1], arguments.folder)


if __name__ == "__main__":
    main()
