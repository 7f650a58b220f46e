"""How often `drift` is right, beside plain tests of significance, and `compare`'s intervals.

python -m benchmarks.monitoring DATA_FOLDER JOBS_FOLDER [--tables NAME...]

Each table gets a search of 12 s and one of a single trial, unless JOBS_FOLDER holds them. Files are
drawn from its test rows. The peer has all the training rows, and flags a column at p < 0.05 by
SciPy's Kolmogorov-Smirnov or chi-squared test.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.tables import Table, print_heading, print_row, tables, train
from input_pipeline.options import ReadOptions
from trainer.export.export import Export
from trainer.export.opening import open_export
from trainer.scoring.comparison import compare
from trainer.scoring.drift import drift
from utils.log import logging_level

_SIZES = {"10": 10, "100": 100, "1,000": 1000, "All": 10**9}
_DRAWS, _COMPARED_ROWS = 8, 200


def trained(table: Table, job: Path, *flags: object) -> Export:
    if not (job / "metrics.json").exists():
        train(table, job, "--task_type", table.task, *flags)
    return open_export(str(job))


def read(path: Path) -> pd.DataFrame:
    """By default, pandas would take a category such as None for a gap."""
    return pd.read_csv(path, low_memory=False, keep_default_na=False, na_values=[""])


def peer_flags(export: Export, known: pd.DataFrame, rows: pd.DataFrame) -> set[str]:
    flagged = set()
    for column in export.schema.features("numeric", "categorical"):
        both = [each[column.name].dropna() for each in (known, rows)]
        if not len(both[1]):
            continue
        if column.kind == "numeric" and both[0].dtype.kind in "if":
            chance = stats.ks_2samp(*both, method="asymp").pvalue
        else:
            counts = pd.concat([each.astype(str).value_counts() for each in both], axis=1)
            chance = stats.chi2_contingency(counts.fillna(0)).pvalue
        flagged |= {column.name} if chance < 0.05 else set()
    return flagged


def count_alarms(export: Export, table: Table, counts: Counter[tuple[str, str]]) -> None:
    """The shift is of the most important number, by half its interquartile range."""
    known, test = read(table.train), read(table.test)
    ranges = known.select_dtypes("number").quantile([0.25, 0.75]).diff().iloc[1]
    numbers = {each.name for each in export.schema.features("numeric") if ranges.get(each.name)}
    main = next((x for x in export.summary.importance[""].effects if x in numbers), None)
    for size, most in _SIZES.items():
        rows = test.sample(min(most, len(test)), random_state=0)
        found = drift(export, rows, ReadOptions())
        alarms = [
            name for name, shift in (found.columns | found.predictions).items() if shift.drifted
        ]
        if alarms:
            print(f"{table.name}, {size} rows: {', '.join(alarms)}")
        counts[size, "files"] += 1
        counts[size, "false"] += bool(alarms)
        counts[size, "peer false"] += bool(peer_flags(export, known, rows))
        if main:
            rows = rows.assign(**{main: rows[main] + ranges[main] / 2})
            counts[size, "shifts"] += 1
            counts[size, "seen"] += drift(export, rows, ReadOptions()).columns[main].drifted
            counts[size, "peer seen"] += main in peer_flags(export, known, rows)


def covered(old: Export, new: Export, table: Table) -> list[bool]:
    """Whether each draw's interval holds the difference on all the test rows."""
    test, held = read(table.test), []
    truth = compare(old, new, test, ReadOptions()).result["difference"]
    for seed in range(_DRAWS if truth else 0):
        rows = test.sample(_COMPARED_ROWS, replace=True, random_state=seed)
        low, high = compare(old, new, rows, ReadOptions()).result["interval"]
        held.append(low <= truth <= high)
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "jobs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--tables", nargs="+")
    options = parser.parse_args()
    known, counts, held = tables(options.data), Counter[tuple[str, str]](), list[bool]()
    for name in options.tables or [name for name in known if known[name].suite == "accuracy"]:
        new = trained(known[name], options.jobs / name, "--time_limit", 12)
        old = trained(known[name], options.jobs / "first" / name, "--max_trials", 1, "--seed", 1)
        with logging_level("ERROR"):
            count_alarms(new, known[name], counts)
            held += covered(old, new, known[name])
    print_heading(["Rows", "False alarms", "The peer's", "Shifts seen", "The peer's"])
    for size in _SIZES:
        pairs = (
            ("false", "files"),
            ("peer false", "files"),
            ("seen", "shifts"),
            ("peer seen", "shifts"),
        )
        print_row(size, *(f"{counts[size, x]} of {counts[size, y]}" for x, y in pairs))
    print(f"\n{np.mean(held):.1%} of {len(held)} intervals hold the difference on all test rows.")


if __name__ == "__main__":
    main()
