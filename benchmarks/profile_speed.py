"""Time profiling beside Dask computing only means, deviations and value counts.

python -m benchmarks.profile_speed SOURCE.csv[.gz] [--size 200MB] [--repeats 3]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask
import dask.dataframe as dd
import fsspec
from pydantic import TypeAdapter

from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from utils.options import ByteCount
from utils.resources import usable_cores


def repeat_rows(source: str, destination: Path, size: int) -> None:
    """Write the source's header, then all its rows as often as comes nearest to `size` bytes."""
    with fsspec.open(source, "rb", compression="infer") as file:
        header, rows = file.readline(), file.read().rstrip(b"\r\n") + b"\n"
    with destination.open("wb") as file:
        file.write(header)
        for _ in range(max(1, round(size / len(rows)))):
            file.write(rows)


def with_tabkiln(path: str) -> None:
    profile(Table(path, ReadOptions()), ReadOptions(), ColumnOptions.parse({}))


def with_dask(path: str) -> None:
    frame = dd.read_csv(path, assume_missing=True)  # Else a late gap among integers is an error.
    numbers = frame.select_dtypes("number")
    counts = [frame[name].value_counts() for name in frame.columns if name not in numbers.columns]
    dask.compute(numbers.mean(), numbers.std(), *counts, num_workers=usable_cores())


def seconds(run: Callable[[str], None], path: Path) -> float:
    began = time.perf_counter()
    run(str(path))
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a CSV file with a header, perhaps compressed")
    parser.add_argument("--size", type=TypeAdapter(ByteCount).validate_python, default="200MB")
    parser.add_argument("--repeats", type=int, default=3, help="the best run of each counts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "repeated.csv")
        repeat_rows(arguments.source, path, arguments.size)
        print(f"{path.stat().st_size / 1e6:.0f} MB on {usable_cores()} cores")
        runs = [
            (seconds(with_tabkiln, path), seconds(with_dask, path))
            for _ in range(arguments.repeats)
        ]
    for name, times in zip(
        ("tabkiln profile", "dd.read_csv"), zip(*runs, strict=True), strict=True
    ):
        print(f"{name:16} {min(times):6.2f} s")


if __name__ == "__main__":
    main()
