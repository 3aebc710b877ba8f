"""What the benchmarks share: the binary, and Markdown tables."""

from pathlib import Path

TARGET = Path(__file__).resolve().parents[2] / "target"
EDDY = str(TARGET / "release" / "eddy")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))
