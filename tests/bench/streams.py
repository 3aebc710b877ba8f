"""Seeded benchmark streams, each written as CSV and as VW text with the same events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Each column's name and format, and then rows with their chance of being positive, for ever.
Columns = list[tuple[str, str]]
Source = Callable[[np.random.Generator], tuple[Columns, Iterator[tuple[Floats, Floats]]]]

CHUNK = 10_000


def sigmoid(score: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-score)))


def hyperplane(width: int, form: str, decimals: int, unit: float = 1) -> Source:
    def source(rng: np.random.Generator) -> tuple[Columns, Iterator[tuple[Floats, Floats]]]:
        weights = rng.normal(size=width)
        weights *= 4 / np.linalg.norm(weights)

        def chunks() -> Iterator[tuple[Floats, Floats]]:
            while True:
                rows = (unit * rng.normal(size=(CHUNK, width))).round(decimals)
                yield rows, sigmoid(rows @ weights / unit)

        return [(f"x{i}", form) for i in range(width)], chunks()

    return source


def clicks(counts: int, categories: int, form: str) -> Source:
    """Log counts, and categories whose values follow Zipf's law."""

    def source(rng: np.random.Generator) -> tuple[Columns, Iterator[tuple[Floats, Floats]]]:
        sizes = np.geomspace(10, 1_000_000, categories).astype(int)
        shares = [np.cumsum(np.arange(1, size + 1) ** -1.1) for size in sizes]
        effects: list[Floats] = [rng.normal(0, 0.3, int(size)) for size in sizes]
        weights = rng.normal(0, 0.3, counts)

        def chunks() -> Iterator[tuple[Floats, Floats]]:
            while True:
                numbers = np.log1p(rng.geometric(0.3, (CHUNK, counts)) - 1).round(3)
                values = np.column_stack([np.searchsorted(share, rng.random(CHUNK) * share[-1]) for share in shares])
                score = (numbers - 1) @ weights + sum(effect[values[:, i]] for i, effect in enumerate(effects)) - 1.5
                yield np.hstack([numbers, values]), sigmoid(score)

        return [(f"i{i}", "%.3f") for i in range(counts)] + [(f"c{i}", form) for i in range(categories)], chunks()

    return source


@dataclass(frozen=True)
class Stream:
    name: str
    about: str
    events: int
    seed: int
    source: Source

    def write(self, folder: Path) -> None:
        csv_path, vw_path = folder / f"{self.name}.csv", folder / f"{self.name}.vw"
        if vw_path.exists():
            return
        rng = np.random.default_rng(self.seed)
        columns, chunks = self.source(rng)
        csv_row = ",".join(form for _, form in columns) + ",%d\n"
        vw_row = "%d |f " + " ".join(name + (":" if form[0] == "%" else "=") + form for name, form in columns) + "\n"
        draft = vw_path.with_suffix(".draft")
        with csv_path.open("w") as csv, draft.open("w") as vw:
            csv.write(",".join(name for name, _ in columns) + ",y\n")
            for _ in range(self.events // CHUNK):
                rows, chances = next(chunks)
                labelled = list(zip(rows.tolist(), (rng.random(CHUNK) < chances).tolist(), strict=True))
                csv.write("".join(csv_row % (*row, label) for row, label in labelled))
                vw.write("".join(vw_row % (2 * label - 1, *row) for row, label in labelled))
        draft.rename(vw_path)


STREAMS = [
    Stream("dense", "20 numbers, 4 decimals", 2_000_000, 1, hyperplane(20, "%.4f", 4)),
    Stream("click", "13 numbers, 26 categories", 1_000_000, 2, clicks(13, 26, "v%d")),
    Stream("narrow", "5 whole numbers", 4_000_000, 3, hyperplane(5, "%d", 0, unit=300)),
    Stream("wide", "200 numbers, 6 decimals", 200_000, 4, hyperplane(200, "%.6f", 6, unit=20)),
    Stream("precise", "20 numbers, 17 digits", 1_000_000, 5, hyperplane(20, "%r", 30)),
    Stream("exponents", "20 numbers like 1.23456e-04", 1_000_000, 6, hyperplane(20, "%.5e", 30, unit=1e-3)),
    Stream("ids", "4 numbers, 10 long categories", 1_000_000, 7, clicks(4, 10, "customer-segment-%08d")),
]
