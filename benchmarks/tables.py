"""A data folder's tables, and the real command run on them.

The folder holds `NAME.train.csv.gz`, `NAME.test.csv.gz` and `manifest.json`, a list of objects
with `name`, `suite`, `task` and `target`.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

COMMAND = [sys.executable, "-m", "tabkiln"]


@dataclass(frozen=True)
class Table:
    name: str
    suite: str
    task: str
    target: str
    train: Path
    test: Path


def tables(folder: Path) -> dict[str, Table]:
    return {
        entry["name"]: Table(
            entry["name"],
            entry["suite"],
            "regression" if entry["task"] == "regression" else "classification",
            entry["target"],
            folder / f"{entry['name']}.train.csv.gz",
            folder / f"{entry['name']}.test.csv.gz",
        )
        for entry in json.loads((folder / "manifest.json").read_text())
    }


def peer_runs(folder: Path, name: str) -> list[dict[str, Any]]:
    """Return the stored runs on one table, from the folder's `peers.jsonl`."""
    runs = map(json.loads, (folder / "peers.jsonl").read_text().splitlines())
    return [run for run in runs if run["name"] == name]


def train(
    table: Table, job: Path, *flags: object, checkout: Path | None = None
) -> tuple[dict[str, Any], float]:
    """The job's metrics, and the seconds that its process took. Another `checkout` may run it."""
    given = [
        "--train_csv_path",
        table.train,
        "--target_var",
        table.target,
        "--job-dir",
        job,
        *flags,
    ]
    began = time.monotonic()
    done = subprocess.run(
        [*COMMAND, "train", *map(str, given)], capture_output=True, text=True, cwd=checkout
    )
    seconds = time.monotonic() - began
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads((job / "metrics.json").read_text()), seconds


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(names: Iterable[str]) -> None:
    names = list(names)
    print_row(*names)
    print("|" + "---|" * len(names))
