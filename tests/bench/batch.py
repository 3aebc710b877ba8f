"""Batch fits beside scikit-learn's: the same folds of the same shuffled table, whole process, on one core."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from batch_peer import FOLDS, MODELS
from speed import run
from tables import EDDY, print_head, print_row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET:TASK")
    parser.add_argument("--learners", default=",".join(MODELS))
    parser.add_argument("--rows", type=int, default=10_000, help="the most rows to take of each table")
    arguments = parser.parse_args()
    learners, core = arguments.learners.split(","), {min(os.sched_getaffinity(0))}
    print_head("Table", "Rows", *(f"`{learner}`" for learner in learners))
    for path, target, task in (table.rsplit(":", 2) for table in arguments.tables):
        table = pd.read_csv(path).dropna().sample(frac=1, random_state=0).head(arguments.rows)
        # Eddy would read dates and sentences, and the peer would only spread them over many columns.
        table = table.drop(
            columns=[name for name in table.select_dtypes(exclude="number") if table[name].nunique() > 99]
        )
        cells = []
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.to_csv(file.name, index=False)
            for learner in learners:
                peer = [
                    sys.executable,
                    str(Path(__file__).with_name("batch_peer.py")),
                    file.name,
                    target,
                    task,
                    learner,
                ]
                flags = f"--task {task} --learner {learner} --split time:{FOLDS} --json".split()
                theirs, ours = run(peer, core), run([EDDY, "eval", file.name, "--target", target, *flags], core)
                score = json.loads(ours.output)["test"]["metrics"]["accuracy" if task == "classify" else "r2"]
                lead = 100 * (score - float(theirs.output))
                cells.append(f"{100 * score:.1f} ({lead:+.1f}), {theirs.seconds / ours.seconds:.1f}x")
        print_row(f"`{Path(path).name.split('.')[0]}`", f"{len(table):,}", *cells)


if __name__ == "__main__":
    main()
