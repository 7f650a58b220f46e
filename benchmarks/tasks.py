"""Survival, ranking and anomaly detection beside their peers.

python -m benchmarks.tasks DATA_FOLDER [survival] [ranking] [anomalies] [--time_limit 60]

The peers' scores for survival and ranking are those in the folder's `peers.jsonl`. The isolation
forest is run here, with scikit-learn's defaults and five seeds.
"""

import argparse
import json
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import tabkiln
from benchmarks.tables import Table, peer_runs, print_heading, print_row, tables, train

# Each is a table of classes. The last three had no part in the detectors' design.
ANOMALY_TABLES = ("shuttle", "magic", "satimage", "dry_bean", "yeast", "covertype")
_ANOMALY_SHARE, _SEEDS = 0.02, range(5)


def suite(folder: Path, name: str) -> list[dict[str, Any]]:
    manifest = json.loads((folder / "manifest.json").read_text())
    return [entry for entry in manifest if entry["suite"] == name]


def survival(folder: Path, scratch: Path, time_limit: float) -> None:
    print_heading(["Table", "Brier", "Best peer", "Concordance", "Best peer", "Run, s"])
    for entry in suite(folder, "survival"):
        table, peers = tables(folder)[entry["name"]], peer_runs(folder, entry["name"])
        flags = ["--event_column", entry["event"], "--times", *entry["times"]]
        _, seconds = train(table, scratch / table.name, *flags, "--time_limit", time_limit)
        scores = tabkiln.load(scratch / table.name).evaluate(table.test)
        brier = scores["brier"], min(peer["brier"] for peer in peers)
        concordance = scores["concordance"], max(peer["concordance"] for peer in peers)
        print_row(table.name, *(f"{x:.4f}" for x in (*brier, *concordance)), f"{seconds:.0f}")


def ranking(folder: Path, scratch: Path, time_limit: float) -> None:
    print_heading(["Table", "NDCG at 10", "Best peer", "A random order", "Run, s"])
    for entry in suite(folder, "ranking"):
        table, peers = tables(folder)[entry["name"]], peer_runs(folder, entry["name"])
        flags = ["--task_type", "ranking", "--group_column", entry["group"]]
        _, seconds = train(table, scratch / table.name, *flags, "--time_limit", time_limit)
        scores = tabkiln.load(scratch / table.name).evaluate(table.test)
        ndcgs = scores["ndcg"], max(x["ndcg_at_10"] for x in peers), scores["random_order"]["ndcg"]
        print_row(table.name, *(f"{x:.3f}" for x in ndcgs), f"{seconds:.0f}")


def with_anomalies(table: Table, scratch: Path) -> Table:
    """Make the commonest class normal, and keep so many other rows that they are 2% as many."""
    training, test = pd.read_csv(table.train), pd.read_csv(table.test)
    normal_class = training[table.target].mode()[0]
    for frame in (training, test):
        frame[table.target] = (frame[table.target] != normal_class).astype(int)
    normal, others = (training[training[table.target] == label] for label in (0, 1))
    kept = others.sample(round(_ANOMALY_SHARE * len(normal)), random_state=0)
    made = replace(table, train=scratch / "train.csv", test=scratch / "test.csv")
    pd.concat([normal, kept]).sample(frac=1, random_state=0).to_csv(made.train, index=False)
    test.to_csv(made.test, index=False)
    return made


def isolation_forest_auc(table: Table) -> float:
    training, test = pd.read_csv(table.train), pd.read_csv(table.test)
    labels = test[table.target]
    both = pd.get_dummies(pd.concat([training, test]).drop(columns=table.target)).to_numpy(float)
    forests = (IsolationForest(random_state=seed).fit(both[: len(training)]) for seed in _SEEDS)
    scores = (-forest.score_samples(both[len(training) :]) for forest in forests)
    return statistics.mean(roc_auc_score(labels, x) for x in scores)


def anomalies(folder: Path, scratch: Path, time_limit: float) -> None:
    print_heading(["Table", "AUC", "Isolation forest", "Difference", "Run, s"])
    for name in ANOMALY_TABLES:
        table = with_anomalies(tables(folder)[name], scratch)
        _, seconds = train(table, scratch / name, "--task_type", "anomaly")
        ours = tabkiln.load(scratch / name).evaluate(table.test)["auc"]
        theirs = isolation_forest_auc(table)
        print_row(name, f"{ours:.3f}", f"{theirs:.3f}", f"{ours - theirs:+.3f}", f"{seconds:.0f}")


def main() -> None:
    works = {work.__name__: work for work in (survival, ranking, anomalies)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("works", nargs="*", default=list(works))
    parser.add_argument("--time_limit", type=float, default=60)
    parser.add_argument("--keep", type=Path, help="A new folder to keep the jobs in.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in options.works:
            works[name](options.data, folder, options.time_limit)
            print()


if __name__ == "__main__":
    main()
