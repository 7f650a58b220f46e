"""Generated tables of extreme shapes, each through the real command with both limits.

python -m benchmarks.extreme_shapes [--shapes NAME...] [--time_limit 60] [--memory_limit 3GB]
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import tabkiln
from benchmarks.tables import COMMAND, print_heading, print_row

Random = np.random.Generator


@dataclass(frozen=True)
class Shape:
    """`make` gives so many rows. The `metric` should reach the `target` on as many new ones."""

    make: Callable[[Random, int], pd.DataFrame]
    rows: int
    metric: str
    target: float
    name: str = "auto"


def numbers(random: Random, rows: int, columns: int) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")


def rare_positives(random: Random, rows: int, positives: int = 5) -> pd.DataFrame:
    frame, labels = numbers(random, rows, 10), random.permutation(rows) < positives
    return frame.assign(x0=frame.x0 + 3.5 * labels, y=labels.astype(int))


def many_classes(random: Random, rows: int) -> pd.DataFrame:
    centres = np.random.default_rng(0).normal(0, 1.5, (1000, 20))
    labels = random.integers(1000, size=rows)
    return (numbers(random, rows, 20) + centres[labels]).assign(y=[f"c{x}" for x in labels])


def wide(columns: int, random: Random, rows: int) -> pd.DataFrame:
    frame = numbers(random, rows, columns)
    return frame.assign(y=(frame.x17 + frame.x1234 > 0).astype(int))


def texts(random: Random, rows: int) -> pd.DataFrame:
    letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (5000, 6))
    words = np.array(["".join(each) for each in letters], object)
    cells, labels = random.choice(words, (20, rows, 15)), random.integers(2, size=rows)
    cells[7, labels == 1, random.integers(15, size=labels.sum())] = "refund"
    columns = {f"text{n}": [" ".join(cell) for cell in own] for n, own in enumerate(cells)}
    return pd.DataFrame(columns).assign(y=labels)


SHAPES = {
    "5_positives": Shape(rare_positives, 20_000, "auc", 0.95, "boostedtrees"),
    "1000_classes": Shape(many_classes, 20_000, "accuracy", 0.9),
    "2000_columns": Shape(partial(wide, 2000), 1000, "accuracy", 0.85),
    "9000_columns": Shape(partial(wide, 9000), 300, "accuracy", 0.85),
    "20_texts": Shape(texts, 5000, "accuracy", 0.98),
}


def measure(shape: Shape, folder: Path, options: argparse.Namespace) -> list[str]:
    random, job = np.random.default_rng(options.seed), folder / "job"
    shape.make(random, shape.rows).to_csv(folder / "train.csv", index=False, float_format="%.4f")
    flags = {
        "--train_csv_path": folder / "train.csv",
        "--target_var": "y",
        "--name": shape.name,
        "--time_limit": options.time_limit,
        "--memory_limit": options.memory_limit,
        "--job-dir": job,
    }
    began = time.monotonic()
    with (folder / "log").open("w") as log:
        command = [*COMMAND, "train", *(str(each) for flag in flags.items() for each in flag)]
        process = subprocess.Popen(command, stdout=log, stderr=log)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    if status:
        raise RuntimeError((folder / "log").read_text())
    # Five positives are too few to measure an AUC on, so the test has 500.
    make = partial(rare_positives, positives=500) if shape.make is rare_positives else shape.make
    score = tabkiln.load(job).evaluate(make(random, max(1000, shape.rows)))[shape.metric]
    rows = json.loads((job / "metrics.json").read_text())["training"]["rows"]
    return [f"{score:.3f}", f"{rows:,}", f"{seconds:.0f}", f"{usage.ru_maxrss * 1024 / 1e9:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--time_limit", type=float, default=60)
    parser.add_argument("--memory_limit", default="3GB")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="A new folder to keep the tables and jobs in.")
    options = parser.parse_args()
    print_heading(["Shape", "Metric", "Target", "Score", "Rows used", "Run, s", "Peak, GB"])
    for name in options.shapes:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(options.keep or scratch, name)).mkdir(parents=True)
            shape = SHAPES[name]
            print_row(name, shape.metric, shape.target, *measure(shape, folder, options))


if __name__ == "__main__":
    main()
