"""Bulk and single writes through three JetStream servers, and what each event costs a server and a replica."""

import argparse
import http.client
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from service import call, free_port, wrk
from tables import EDDY, print_head, print_row

ROWS_TO_A_REQUEST = 20_000


def cpu_seconds(processes: list[subprocess.Popen[bytes]]) -> float:
    """The mean of each one's."""
    fields = [Path(f"/proc/{process.pid}/stat").read_text().split() for process in processes]
    return sum(int(one[13]) + int(one[14]) for one in fields) / os.sysconf("SC_CLK_TCK") / len(processes)


def state(port: int, route: str = "/v1/models/m") -> tuple[int, bytes]:
    try:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", route)
        response = connection.getresponse()
        return response.status, response.read()
    except OSError:
        return 0, b""


def start(stack: ExitStack, *command: object) -> subprocess.Popen[bytes]:
    process = stack.enter_context(subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL))
    stack.callback(process.kill)
    return process


def start_servers(stack: ExitStack, folder: Path, program: str, more: str) -> tuple[str, list[subprocess.Popen[bytes]]]:
    clients, routes, servers = [free_port() for _ in range(3)], [free_port() for _ in range(3)], []
    for node, (client, route) in enumerate(zip(clients, routes, strict=True)):
        peers = ", ".join(f'"nats://127.0.0.1:{port}"' for port in routes)
        (folder / f"{node}.conf").write_text(
            f'server_name: n{node}\nlisten: "127.0.0.1:{client}"\n'
            f'jetstream {{ store_dir: "{folder}/n{node}"\n{more} }}\n'
            f'cluster {{ name: bench, listen: "127.0.0.1:{route}", routes: [{peers}] }}\n'
        )
        servers.append(start(stack, program, "--config", folder / f"{node}.conf"))
    time.sleep(1)
    return ",".join(f"nats://127.0.0.1:{port}" for port in clients), servers


def measure(bodies: list[bytes], count: int, program: str, more: str) -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, ports = Path(name), [free_port() for _ in range(count)]
        urls, servers = start_servers(stack, folder, program, more)
        flags = ["serve", "--journal", urls, "--threads", "1"]
        replicas = [
            start(stack, EDDY, *flags, "--store", folder / str(port), "--listen", f"127.0.0.1:{port}") for port in ports
        ]
        while any(state(port, "/readyz")[0] != 200 for port in ports):
            time.sleep(0.1)
        call(ports[0], "PUT", "m", b'{"task": "classify", "target": "returned"}')
        events, before, began = (
            len(bodies) * ROWS_TO_A_REQUEST,
            (cpu_seconds(servers), cpu_seconds(replicas)),
            time.perf_counter(),
        )
        with ThreadPoolExecutor(2) as pool:
            list(
                pool.map(
                    lambda at: call(ports[at % count], "POST", "m/learn", bodies[at], "text/csv"), range(len(bodies))
                )
            )
        while any(state(port)[0] != 200 or json.loads(state(port)[1])["events"] < events for port in ports):
            time.sleep(0.01)
        seconds, after = time.perf_counter() - began, (cpu_seconds(servers), cpu_seconds(replicas))
        costs = [f"{1e6 * (end - begin) / events:.2f} µs" for begin, end in zip(before, after, strict=True)]
        fingerprints = {json.loads(state(port)[1])["fingerprint"] for port in ports}

        (folder / "learn").write_text(
            '{"features": {"category": "shoes", "amount": 80}, "target": 1}\n'
            + '{"features": {"category": "books", "amount": 9}, "target": 0}\n'
        )
        call(ports[0], "PUT", "m", b'{"guard": "off"}')
        singles = wrk(ports[0], "/v1/models/m/learn", folder / "learn", 4)
        print_row(
            count,
            f"{events / seconds:,.0f}",
            *costs,
            len(fingerprints),
            f"{singles['rate']:,.0f}",
            f"{singles['p99']:.0f} ms",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=4_000_000)
    parser.add_argument("--nats", default="nats-server", help="the program to run")
    parser.add_argument("--sync", action="store_true", help="set `sync_interval: always`, which needs 2.10")
    arguments = parser.parse_args()
    header, *rows = subprocess.check_output([EDDY, "simulate", "orders", "--events", str(arguments.events)]).splitlines(
        keepends=True
    )
    bodies = [b"".join([header, *rows[at : at + ROWS_TO_A_REQUEST]]) for at in range(0, len(rows), ROWS_TO_A_REQUEST)]
    print(f"{sum(map(len, bodies)) / len(rows):.0f} bytes an event")
    print_head(
        "Replicas",
        "Bulk events a second",
        "CPU an event, each server",
        "Each replica",
        "Fingerprints",
        "Single learns a second",
        "p99",
    )
    for count in (1, 3):
        measure(bodies, count, arguments.nats, "sync_interval: always" if arguments.sync else "")


if __name__ == "__main__":
    main()
