"""`--name auto` on generated rows that are far too many for its memory, at two sizes.

python -m benchmarks.all_rows [--rows 800000 8000000] [--time_limit 300] [--memory_limit 3GB]
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import tabkiln
from benchmarks.scale import measured
from benchmarks.tables import COMMAND, print_heading, print_row

_SHOPS, _ITEMS, _NUMBERS = 3000, 8000, 10
_ROWS_A_BATCH, _TEST_ROWS = 400_000, 100_000


def generated(rows: int, seed: int) -> pd.DataFrame:
    """Each shop and item has an effect, and each shop a slope. The noise is 1."""
    shop_effects, slopes, item_effects = (
        np.random.default_rng([0, part]).normal(size=size)
        for part, size in enumerate((_SHOPS, _SHOPS, _ITEMS))
    )
    random = np.random.default_rng([1, seed])
    shops, items = random.integers(_SHOPS, size=rows), random.integers(_ITEMS, size=rows)
    x = random.normal(size=(_NUMBERS, rows)).round(4)
    y = shop_effects[shops] + item_effects[items] + slopes[shops] * x[0]
    y += np.sin(2 * x[1]) + 0.5 * x[2] * x[3] + 0.5 * x[4] + random.normal(size=rows)
    names = {
        "shop": np.char.add("s", shops.astype(str)),
        "item": np.char.add("i", items.astype(str)),
    }
    return pd.DataFrame(names | {f"x{n}": own for n, own in enumerate(x)} | {"y": y.round(4)})


def write_rows(path: Path, rows: int) -> None:
    with path.open("wb") as file:
        for seed, start in enumerate(range(0, rows, _ROWS_A_BATCH), 1):
            table = pa.Table.from_pandas(generated(min(_ROWS_A_BATCH, rows - start), seed))
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(table, file, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[800_000, 8_000_000])
    parser.add_argument("--time_limit", type=int, default=300)
    parser.add_argument("--memory_limit", default="3GB")
    parser.add_argument("--keep", type=Path, help="A folder to keep the files and jobs in.")
    options, test = parser.parse_args(), generated(_TEST_ROWS, 0)
    limits = ["--time_limit", options.time_limit, "--memory_limit", options.memory_limit]
    print_heading(["Rows", "Learned from", "Test RMSE", "Reading, s", "Run, s", "Peak, GB"])
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            job = Path(options.keep or scratch, str(rows))
            write_rows(path := job.with_suffix(".csv"), rows)
            given = ["--train_csv_path", path, "--target_var", "y", "--job-dir", job, *limits]
            figures = measured(*COMMAND, "train", *given)
            metrics = json.loads((job / "metrics.json").read_text())
            error, seconds = tabkiln.load(job).evaluate(test)["rmse"], metrics["seconds"]
        reading, seen = seconds["profile"] + seconds["read"], metrics["training"]["rows"]
        print_row(f"{rows:,}", f"{seen:,}", f"{error:.3f}", f"{reading:.0f}", *figures)
    print(f"\nThe constant's RMSE is {test.y.std():.2f}.")


if __name__ == "__main__":
    main()
