"""What a warm start saves, and what fewer columns cost. The peer is a fresh job of our own.

python -m benchmarks.retraining DATA_FOLDER [warm_start] [columns] [--tables NAME...]

`warm_start` trains for 120 s on three quarters of a table's rows. It then compares a warm start of
40 s on all rows with a fresh job of 120 s. `columns` compares `--max_columns 6` with all columns.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

import tabkiln
from benchmarks.tables import Table, print_heading, print_row, tables, train

_FRESH_SECONDS, _WARM_SECONDS, _EARLIER_SHARE = 120, 40, 0.75
_COLUMNS, _COLUMN_SECONDS = 6, 60


def error_of(table: Table, job: Path, *flags: object) -> float:
    """Train a job, and return its log loss or its RMSE on the table's test rows."""
    train(table, job, "--task_type", table.task, *flags)
    scores = tabkiln.load(job).evaluate(table.test)
    return scores["rmse" if table.task == "regression" else "log_loss"]


def warm_start(table: Table, scratch: Path) -> None:
    rows = pd.read_csv(table.train, dtype=str, keep_default_na=False)
    earlier = replace(table, train=scratch / f"{table.name}.csv")
    rows.sample(frac=_EARLIER_SHARE, random_state=0).to_csv(earlier.train, index=False)
    first_job = scratch / f"{table.name}-earlier"
    before = error_of(earlier, first_job, "--time_limit", _FRESH_SECONDS)
    flags = ["--warm_start_from", first_job, "--time_limit", _WARM_SECONDS]
    warm = error_of(table, scratch / f"{table.name}-warm", *flags)
    fresh = error_of(table, scratch / f"{table.name}-fresh", "--time_limit", _FRESH_SECONDS)
    print_row(table.name, *(f"{x:.5g}" for x in (before, warm, fresh)), f"{warm / fresh - 1:+.1%}")


def columns(table: Table, scratch: Path) -> None:
    flags = ["--time_limit", _COLUMN_SECONDS]
    whole = error_of(table, scratch / f"{table.name}-all", *flags)
    fewer = error_of(table, scratch / f"{table.name}-fewer", *flags, "--max_columns", _COLUMNS)
    print_row(table.name, f"{whole:.5g}", f"{fewer:.5g}", f"{fewer / whole - 1:+.1%}")


WORKS = {
    warm_start: (
        ["adult", "california_housing", "bank_marketing"],
        ["Table", "The earlier job", "Warm start, 40 s", "Fresh, 120 s", "Warm over fresh"],
    ),
    columns: (["telco_churn"], ["Table", "All columns", "Six columns", "Cost"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("works", nargs="*", default=[work.__name__ for work in WORKS])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--keep", type=Path, help="A new folder to keep the jobs in.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for work, (names, heading) in WORKS.items():
            if work.__name__ in options.works:
                print_heading(heading)
                for name in options.tables or names:
                    work(tables(options.data)[name], folder)
                print()


if __name__ == "__main__":
    main()
