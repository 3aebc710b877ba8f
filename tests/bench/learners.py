"""Times each learner beside its peers, whole process on one core, and scores it on streams that anyone can make.

Each round runs every command once, so that a slow minute falls on all of them alike.
"""

import argparse
import gzip
import importlib.util
import itertools
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speed import run
from tables import EDDY, TARGET, print_head, print_row

CAPYMOA = "capymoa==0.15.1"
PEER = str(Path(__file__).with_name("learners_peer.py"))


@dataclass(frozen=True)
class Race:
    learner: str
    events: int
    # What makes Eddy's settings the peer's.
    settings: str = ""
    moa: str | None = None
    peer: str = "River"


RACES = [
    Race("tree", 1_000_000, "grace=200 delta=1e-7"),
    Race("forest", 100_000, "grace=50 delta=0.01 columns=0"),
    Race("knn", 50_000, "weigh=false", moa="lazy.kNN -k 5 -w 1000"),
    Race("kmeans", 1_000_000, "k=5"),
    Race("half-space", 1_000_000, "trees=10", moa="oneclass.HSTrees -t 10 -h 8 -p 250"),
    Race("bayes", 500_000),
    Race("svm", 50_000),
    Race("rule", 1_000_000),
    Race("auto", 20_000),
    Race("pca", 200_000),
    Race("self-training", 100_000),
    Race("mlp", 10_000, peer="scikit-learn"),
    Race("autoencoder", 10_000, peer="scikit-learn"),
]


def write_tree(folder: Path, events: int) -> Path:
    """Ten uniform columns, of which six decide the label by a rule four tests deep; 5% of labels are flipped."""
    path, rng = folder / f"tree-{events}.csv", np.random.default_rng(3)
    if not path.with_suffix(".arff").exists():
        lines = []
        for _ in range(events // 10_000):
            rows = rng.random((10_000, 10)).round(4)
            a, b, c, d, e, f = rows.T[:6]
            rule = np.where(a < 0.4, (b > 0.3) & (c < 0.7), np.where(d > 0.6, e < 0.8, (f > 0.5) & (b < 0.6)))
            labels = rng.random(10_000) < np.where(rule, 0.95, 0.05)
            lines += [("%.4f," * 10 + "%d\n") % tuple(row) for row in np.column_stack([rows, labels]).tolist()]
        names, body = [f"x{i}" for i in range(10)], "".join(lines)
        path.write_text(",".join(names) + ",y\n" + body)
        attributes = "".join(f"@attribute {name} numeric\n" for name in names)
        path.with_suffix(".arff").write_text(f"@relation tree\n{attributes}@attribute y {{0,1}}\n@data\n{body}")
    return path


def simulate(folder: Path, scenario: str, events: int, seed: int) -> Path:
    path = folder / f"{scenario}.csv"
    with path.open("w") as out:
        subprocess.run([EDDY, "simulate", scenario, f"--events={events}", f"--seed={seed}"], stdout=out, check=True)
    return path


def evaluation(path: Path, target: str, learner: str, settings: str = "") -> list[str]:
    flags = [f"--set={setting}" for setting in settings.split()]
    return [EDDY, "eval", str(path), "--json", f"--target={target}", f"--learner={learner}", *flags]


def score(command: list[str], metric: str) -> float:
    return float(json.loads(run(command, os.sched_getaffinity(0)).output)["metrics"][metric])


def moa(race: Race, path: Path) -> list[str]:
    folder = TARGET / "moa"
    if not folder.exists():
        install = ["-m", "pip", "install", "--quiet", "--no-deps", f"--target={folder}", CAPYMOA]
        subprocess.run([sys.executable, *install], check=True)
    task = (
        f"EvaluatePrequential -l ({race.moa}) -s (ArffFileStream -f {path.with_suffix('.arff')}) "
        f"-e BasicClassificationPerformanceEvaluator -i {race.events} -f {race.events} -q {race.events}"
    )
    return ["java", "-XX:+UseSerialGC", "-cp", str(folder / "capymoa/jar/moa.jar"), "moa.DoTask", task]


def timed(command: list[str], cores: set[int]) -> tuple[float, str]:
    """MOA's wall time moves in whole seconds, so it alone is given its CPU time, which is less."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done, after = run(command, cores), resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return used if command[0] == "java" else done.seconds, done.output


def speed(race: Race, folder: Path, rounds: int, cores: list[int]) -> None:
    is_text = race.learner == "self-training"
    path = simulate(folder, "tickets", race.events, 0) if is_text else write_tree(folder, race.events)
    target, learner = ("team", "self-training+bayes") if is_text else ("y", race.learner)
    commands = {
        "same": evaluation(path, target, learner, race.settings),
        "defaults": evaluation(path, target, learner),
        "peer": [sys.executable, PEER, race.learner, str(path)],
        **({"moa": moa(race, path)} if race.moa else {}),
    }
    runs: dict[str, list[tuple[float, str]]] = {name: [] for name in commands}
    for _, (name, command) in itertools.product(range(rounds), commands.items()):
        runs[name].append(timed(command, set(cores[:1])))
    seconds = {name: statistics.median(seconds for seconds, _ in found) for name, found in runs.items()}

    def rate(name: str) -> str:
        return f"{race.events / seconds[name] / 1000:,.1f}k/s".replace(".0k", "k")

    def against(name: str) -> str:
        return f"{rate(name)}, {seconds[name] / seconds['same']:,.1f}x" if name in seconds else ""

    peer = against("peer") + ("" if race.peer == "River" else f" ({race.peer})")
    accuracies = [json.loads(runs[name][0][1])["metrics"].get("accuracy") for name in ("same", "defaults")]
    accuracies += map(float, re.findall(r"^0\.\d+$", runs["peer"][0][1], re.MULTILINE))
    quality = ", ".join(f"{accuracy:.2%}" for accuracy in accuracies) if len(accuracies) == 3 else ""
    print_row(f"`{race.learner}`", f"{race.events:,}", rate("same"), peer, against("moa"), rate("defaults"), quality)


def scaling(folder: Path, rounds: int, cores: list[int]) -> None:
    command = evaluation(write_tree(folder, 1_000_000), "y", "forest")
    print_head("`forest`, cores", "Events a second", "Fingerprint")
    for count in sorted({1, len(cores)}):
        runs = [run(command, set(cores[:count])) for _ in range(rounds)]
        rate = 1000 / statistics.median(done.seconds for done in runs)
        print_row(count, f"{rate:,.0f}k", json.loads(runs[0].output)["fingerprint"][:12])


def quality(folder: Path) -> None:
    found = importlib.util.find_spec("river")
    assert found and found.origin
    data, bananas = Path(found.origin).parent / "datasets", folder / "bananas.libsvm"
    with zipfile.ZipFile(data / "banana.zip") as archive:
        bananas.write_bytes(archive.read(archive.namelist()[0]))
    with gzip.open(data / "yeast.csv.gz", "rt") as yeast:
        labels = ",".join(name for name in yeast.readline().strip().split(",") if name.startswith("Class"))
    shuttle = data / "shuttle.csv.gz"
    print_head("Stream", "Learner", "Metric", "Mean of 5 seeds", "Worst")

    def row(stream: str, learner: str, metric: str, scores: list[float]) -> None:
        print_row(stream, f"`{learner}`", f"`{metric}`", f"{statistics.mean(scores):.4f}", f"{min(scores):.4f}")

    for stream, path, target, learners, metric in [
        ("`tree`, 1M", write_tree(folder, 1_000_000), "y", ["tree"], "accuracy"),
        ("`tree`, 100k", write_tree(folder, 100_000), "y", ["forest"], "accuracy"),
        ("Shuttle", shuttle, "anomaly", ["half-space", "pca", "autoencoder"], "roc_auc"),
        ("Yeast", data / "yeast.csv.gz", labels, ["linear", "forest"], "micro_f1"),
        ("Bananas", bananas, "y", ["mlp", "svm"], "accuracy"),
    ]:
        for learner in learners:
            command = [*evaluation(path, target, learner), *(["--task=anomaly"] if metric == "roc_auc" else [])]
            row(stream, learner, metric, [score([*command, f"--seed={seed}"], metric) for seed in range(5)])
    for scenario, target, metric, learners in [
        ("tickets", "team", "accuracy", ["linear", "self-training", "bayes", "self-training+bayes"]),
        ("customers", "segment", "ari", ["kmeans"]),
    ]:
        for learner in learners:
            paths = (simulate(folder, scenario, 10_000, seed) for seed in range(5))
            row(f"`{scenario}`", learner, metric, [score(evaluation(path, target, learner), metric) for path in paths])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="learners to time, `cores` or `quality`; default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=TARGET / "streams")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    known = [*(race.learner for race in RACES), "cores", "quality"]
    parts, cores = arguments.parts or known, sorted(os.sched_getaffinity(0))
    if unknown := [part for part in parts if part not in known]:
        parser.error(f"there is no `{unknown[0]}`; there are {', '.join(known)}")
    if races := [race for race in RACES if race.learner in parts]:
        print_head("Learner", "Events", "Eddy", "River", "MOA", "Eddy at defaults", "Accuracy: Eddy, defaults, peer")
        for race in races:
            speed(race, arguments.folder, arguments.rounds, cores)
    if "cores" in parts:
        scaling(arguments.folder, arguments.rounds, cores)
    if "quality" in parts:
        quality(arguments.folder)


if __name__ == "__main__":
    main()
