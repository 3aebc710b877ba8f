"""Times Kafka input beside a bare rdkafka consumer that only counts, both from librdkafka's mock cluster."""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from service import serving
from tables import EDDY, TARGET, print_head, print_row

PEER = str(TARGET / "release" / "examples" / "kafka_peer")
FOLDER = TARGET / "bench-kafka"
STORE = FOLDER / "store"
FIRST_ROWS = 1000


def simulate(file: Path, events: int) -> None:
    with file.open("w") as out:
        subprocess.run([EDDY, "simulate", "orders", f"--events={events}", "--format=jsonl"], stdout=out, check=True)


@contextmanager
def broker(file: Path, codec: str) -> Iterator[str]:
    with subprocess.Popen([PEER, "broker", str(file), codec], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mock:
        assert mock.stdout is not None
        yield mock.stdout.readline().decode().strip()


def eddy_learns(source: str, *flags: str) -> int:
    command = [EDDY, "learn", "m", source, f"--store={STORE}", "--json", *flags]
    return int(json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["events"])


def bare(address: str, records: int) -> None:
    subprocess.run([PEER, "count", address, str(records)], check=True)


def learn(address: str, records: int) -> None:
    if eddy_learns(f"kafka://{address}/events") != FIRST_ROWS + records:
        sys.exit("`eddy learn` did not journal every record")


def serve(address: str, records: int) -> None:
    config = FOLDER / "eddy.toml"
    config.write_text(f"[kafka]\nbrokers = '{address}'\n[kafka.models.m]\nevents = 'events'\n")
    taken = f'eddy_kafka_records_total{{model="m",outcome="taken",topic="events"}} {records}\n'
    deadline = time.monotonic() + 120
    with serving(EDDY, "serve", "--listen=127.0.0.1:PORT", f"--store={STORE}", f"--config={config}") as port:
        while taken not in urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode():
            if time.monotonic() > deadline:
                sys.exit("`eddy serve` did not take every record")
            time.sleep(0.05)


def timed(consumer: Callable[[str, int], None], address: str, records: int) -> tuple[float, float]:
    """The seconds from the start of its process to the end, on the clock and on the processor."""
    shutil.rmtree(STORE, ignore_errors=True)
    eddy_learns(str(FOLDER / "first.jsonl"), "--target=returned", "--time=time")
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    consumer(address, records)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=3_000_000, help="the mock has room for about 3,300,000")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--codecs", nargs="+", default=["none", "lz4"])
    parser.add_argument("--built", action="store_true", help="use the binaries as they are")
    args = parser.parse_args()
    if not args.built:
        build = ["cargo", "build", "--release", "--quiet", "--features=kafka", "--bin=eddy", "--example=kafka_peer"]
        subprocess.run(build, cwd=TARGET.parent, check=True)
    FOLDER.mkdir(exist_ok=True)
    simulate(FOLDER / "first.jsonl", FIRST_ROWS)
    simulate(FOLDER / "events.jsonl", args.records)
    consumers = {"Bare consumer": bare, "`eddy learn`": learn, "`eddy serve`": serve}
    print_head("Compression", "Consumer", "Records a second", "Slowest to fastest", "Of bare", "CPU µs a record")
    for codec in args.codecs:
        with broker(FOLDER / "events.jsonl", codec) as address:
            rounds = [[timed(one, address, args.records) for one in consumers.values()] for _ in range(args.runs)]
        for place, name in enumerate(consumers):
            rates = sorted(args.records / one[place][0] for one in rounds)
            share = statistics.median(one[0][0] / one[place][0] for one in rounds)
            cost = statistics.median(one[place][1] for one in rounds) / args.records * 1e6
            spread = f"{rates[0] / 1e3:,.0f}k to {rates[-1] / 1e3:,.0f}k"
            print_row(codec, name, f"{statistics.median(rates) / 1e3:,.0f}k", spread, f"{share:.0%}", f"{cost:.2f}")
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
