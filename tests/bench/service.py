"""Times `eddy serve` beside River behind FastAPI, with wrk on the same machine."""

import argparse
import csv
import http.client
import itertools
import json
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from streams import STREAMS
from tables import EDDY, TARGET, print_head, print_row

HERE = Path(__file__).parent
Figures = dict[str, float]
ROWS_TO_A_REQUEST = 100_000


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(*command: str) -> Iterator[int]:
    """Runs a server on a free port, which takes the place of PORT in its command."""
    port = free_port()
    words = [word.replace("PORT", str(port)) for word in command]
    with subprocess.Popen(words, cwd=HERE, stderr=subprocess.DEVNULL) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)) != 0:
                if server.poll() is not None:
                    sys.exit(f"{' '.join(words)} failed")
                time.sleep(0.05)
            yield port
        finally:
            server.terminate()


def call(port: int, method: str, route: str, body: bytes, kind: str = "application/json") -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, f"/v1/models/{route}", body, {"Content-Type": kind})
    if (response := connection.getresponse()).status != 200:
        sys.exit(response.read().decode())


def wrk(port: int, path: str, bodies: Path, seconds: int, script: str = "post.lua", *more: str) -> Figures:
    url = f"http://127.0.0.1:{port}{path}"
    command = ["wrk", "-t1", "-c64", f"-d{seconds}s", "-s", str(HERE / script), url, "--", str(bodies), *more]
    figures: Figures = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    if figures["failed"]:
        sys.exit(f"{figures['failed']} requests to {path} failed")
    return figures


def median(runs: list[Figures], key: str) -> float:
    return statistics.median(run[key] for run in runs)


def write_bodies(stream: Path, folder: Path) -> None:
    with stream.open() as text, (folder / "predict").open("w") as questions, (folder / "learn").open("w") as examples:
        for row in itertools.islice(csv.DictReader(text), 50_000):
            target, features = int(row.pop("y")), {name: float(value) for name, value in row.items()}
            print(json.dumps({"features": features}), file=questions)
            print(json.dumps({"features": features, "target": target}), file=examples)


def beside_the_peer(ours: int, folder: Path, rounds: int) -> None:
    uvicorn = [sys.executable, "-m", "uvicorn", "river_service:app", "--port", "PORT", "--no-access-log"]
    print_head("64 connections", "River a second", "p99", "Eddy a second", "p99", "Ratio")
    with serving(*uvicorn) as theirs:
        for route in ("learn", "predict"):
            ends = (theirs, f"/{route}"), (ours, f"/v1/models/m/{route}")
            runs = [[wrk(port, path, folder / route, 4) for port, path in ends] for _ in range(rounds)]
            sides = [(median(list(side), "rate"), median(list(side), "p99")) for side in zip(*runs, strict=True)]
            cells = [cell for rate, p99 in sides for cell in (f"{rate:,.0f}", f"{p99:.1f} ms")]
            print_row(f"`{route}`", *cells, f"{sides[1][0] / sides[0][0]:.1f}x")


def in_bulk(port: int, stream: Path, store: Path, rounds: int) -> None:
    header, *rows = stream.read_bytes().splitlines(keepends=True)
    parts = (rows[start : start + ROWS_TO_A_REQUEST] for start in range(0, len(rows), ROWS_TO_A_REQUEST))
    bodies = [b"".join([header, *part]) for part in parts]
    runs = []
    for name in (f"bulk-{index}" for index in range(rounds)):
        start = time.perf_counter()
        learn = [EDDY, "learn", f"file-{name}", str(stream), "--target", "y", "--store", str(store)]
        subprocess.run(learn, capture_output=True, check=True)
        middle = time.perf_counter()
        call(port, "PUT", name, b'{"task": "classify", "target": "y"}')
        for body in bodies:
            call(port, "POST", f"{name}/learn", body, "text/csv")
        runs.append({"file": len(rows) / (middle - start), "http": len(rows) / (time.perf_counter() - middle)})
    file, over_http = median(runs, "file"), median(runs, "http")
    print_head("`eddy learn`", f"CSV over HTTP, {ROWS_TO_A_REQUEST:,} rows a request", "Ratio")
    print_row(f"{file / 1e6:.2f}M/s", f"{over_http / 1e6:.2f}M/s", f"{over_http / file:.2f}")


def during_repair(port: int, folder: Path, rounds: int) -> None:
    """Repairs follow one another for as long as wrk runs, each of the last million events."""
    calm, repairing = [], []
    times: list[float] = []
    for _ in range(rounds):
        calm.append(wrk(port, "/v1/models/bulk-0/predict", folder / "predict", 3))
        with ThreadPoolExecutor(1) as pool:
            load = pool.submit(wrk, port, "/v1/models/bulk-0/predict", folder / "predict", 3)
            while not load.done():
                start = time.perf_counter()
                call(port, "POST", "bulk-0/quarantine", json.dumps({"events": 1_000_000 - len(times)}).encode())
                times.append(time.perf_counter() - start)
        repairing.append(load.result())
    normal, slowed = median(calm, "p99"), median(repairing, "p99")
    print_head("Predictions' p99", "While 1M events are replayed", "Ratio", "Each repair")
    print_row(f"{normal:.1f} ms", f"{slowed:.1f} ms", f"{slowed / normal:.1f}x", f"{statistics.median(times):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=TARGET / "streams")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    stream, store = folder / f"{STREAMS[0].name}.csv", folder / "served"
    folder.mkdir(parents=True, exist_ok=True)
    STREAMS[0].write(folder)
    write_bodies(stream, folder)
    shutil.rmtree(store, ignore_errors=True)
    with serving(EDDY, "serve", "--listen", "127.0.0.1:PORT", "--store", str(store)) as port:
        call(port, "PUT", "m", b'{"task": "classify", "target": "y"}')
        beside_the_peer(port, folder, arguments.rounds)
        in_bulk(port, stream, store, arguments.rounds)
        during_repair(port, folder, arguments.rounds)
    shutil.rmtree(store)


if __name__ == "__main__":
    main()
