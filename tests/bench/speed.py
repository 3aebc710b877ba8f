"""Times Eddy beside Vowpal Wabbit, whole process from file, and measures what Eddy costs.

Each round runs every command once, so that a slow minute falls on all of them alike.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from streams import STREAMS, Stream
from tables import EDDY, TARGET, print_head, print_row


@dataclass
class Run:
    seconds: float
    output: str


def run(command: list[str], cores: set[int]) -> Run:
    start = time.perf_counter()
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return Run(time.perf_counter() - start, done.stdout or done.stderr)


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds, self.store = folder, rounds, folder / "store"

    def eddy(self, *arguments: object) -> list[str]:
        return [EDDY, *map(str, arguments), "--store", str(self.store), "--json"]

    def learn(self, file: Path, *more: str) -> list[str]:
        return self.eddy("learn", "bench", file, "--target", "y", *more)

    def clear_store(self) -> None:
        shutil.rmtree(self.store, ignore_errors=True)
        os.sync()

    def speed(self, stream: Stream, cores: set[int]) -> None:
        csv, vw = self.folder / f"{stream.name}.csv", self.folder / f"{stream.name}.vw"
        commands = [
            [sys.executable, "-m", "vowpalwabbit", "-d", str(vw), "--loss_function", "logistic"],
            self.eddy("eval", csv, "--target", "y"),
            self.eddy("eval", vw),
            self.learn(csv, "--guard", "off"),
            self.learn(csv),
        ]
        runs: list[list[Run]] = [[] for _ in commands]
        for _, (command, results) in itertools.product(range(self.rounds), zip(commands, runs, strict=True)):
            self.clear_store()
            # Reading both files first puts every command's input in the page cache.
            subprocess.run(["cat", csv, vw], stdout=subprocess.DEVNULL, check=True)
            results.append(run(command, cores))
        peer, *ours = (statistics.median(result.seconds for result in results) for results in runs)
        peer_loss = float(re.findall(r"average loss = (\S+)", runs[0][0].output)[0])
        loss = json.loads(runs[1][0].output)["metrics"]["log_loss"]
        rates = [f"{stream.events / seconds / 1e6:.2f}M/s, {peer / seconds:.1f}x" for seconds in ours]
        losses = f"{loss:.4f} against {peer_loss:.4f}"
        print_row(f"`{stream.name}`", len(cores), f"{stream.events / peer / 1e6:.2f}M/s", *rates, losses)

    def head_of(self, csv: Path, rows: int) -> Path:
        part = self.folder / f"{csv.stem}-{rows}.csv"
        with csv.open() as whole, part.open("w") as out:
            out.writelines(itertools.islice(whole, rows + 1))
        return part

    def peak_megabytes(self, file: Path) -> str:
        self.clear_store()
        # GNU time is small, whereas a child of this script would start with this script's peak.
        timed = subprocess.run(["time", "-f", "%M", *self.learn(file)], capture_output=True, text=True, check=True)
        return f"{int(timed.stderr.split()[-1]) / 1000:.0f} MB"

    def cost(self, stream: Stream, cores: set[int]) -> None:
        csv = self.folder / f"{stream.name}.csv"
        tenth, small = self.head_of(csv, stream.events // 10), self.head_of(csv, 1000)
        learning, undoing, starting = [], [], []
        for _ in range(self.rounds):
            self.clear_store()
            starting.append(run(self.learn(small), cores).seconds)
            self.clear_store()
            # A shorter stream is learned again, until the model has two million events.
            passes = range(2_000_000 // stream.events)
            learning.append(sum(run(self.learn(csv, "--again", "--guard", "off"), cores).seconds for _ in passes))
            undoing.append(run(self.eddy("quarantine", "bench", "--events", "1980001-1981000"), cores).seconds)
        learn, undo, start = (1000 * statistics.median(times) for times in (learning, undoing, starting))
        memory = self.peak_megabytes(tenth), self.peak_megabytes(csv)
        print_row(
            f"`{stream.name}`", *memory, f"{learn:.0f} ms", f"{undo:.0f} ms, {undo / learn:.1%}", f"{start:.0f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", nargs="*", help=f"of {', '.join(stream.name for stream in STREAMS)}; default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=TARGET / "streams", help="takes about 5 GB")
    arguments = parser.parse_args()
    streams = [stream for stream in STREAMS if stream.name in (arguments.streams or [stream.name])]
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for stream in streams:
        stream.write(arguments.folder)

    bench, cores = Bench(arguments.folder, arguments.rounds), sorted(os.sched_getaffinity(0))
    headline = [stream for stream in streams if stream in STREAMS[:2]]
    print_head("Stream", "Cores", "VW", "`eval`, CSV", "`eval`, VW text", "`learn`, guard off", "`learn`", "Log loss")
    for stream in streams:
        bench.speed(stream, set(cores[:1]))
    for stream in headline:
        bench.speed(stream, set(cores[:2]))
    print_head("Stream", "Memory, a tenth", "Memory, all", "Learn 2M", "Undo a recent 1,000", "Learn 1,000 rows")
    for stream in headline:
        bench.cost(stream, set(cores[:2]))
    bench.clear_store()


if __name__ == "__main__":
    main()
