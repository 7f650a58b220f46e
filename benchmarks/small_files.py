"""`tabkiln profile` on the same rows as one file, and as many.

python -m benchmarks.small_files SOURCE.csv[.gz] [--rows 20000] [--files 1000] [--release CHECKOUT]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import COMMAND, print_heading, print_row

WRITERS = {"CSV": pd.DataFrame.to_csv, "Parquet": pd.DataFrame.to_parquet}


def seconds(folder: Path, checkout: Path | None) -> float:
    began = time.monotonic()
    subprocess.run([*COMMAND, "profile", folder], capture_output=True, check=True, cwd=checkout)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3, help="The best run of each counts.")
    parser.add_argument("--release", type=Path, help="Another checkout, to run in turn.")
    options = parser.parse_args()
    frame = pd.read_csv(options.source, nrows=options.rows)
    checkouts = {"tabkiln": None} | ({"The release": options.release} if options.release else {})
    print_heading(["Format", "Program", "One file, s", f"{options.files:,} files, s", "Ratio"])
    for kind, write in WRITERS.items():
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as many:
            write(frame, Path(one, "whole"), index=False)
            for index, rows in enumerate(np.array_split(np.arange(len(frame)), options.files)):
                write(frame.iloc[rows], Path(many, f"part-{index:06}"), index=False)
            for name, checkout in checkouts.items():
                whole, parts = (
                    min(seconds(Path(folder), checkout) for _ in range(options.repeats))
                    for folder in (one, many)
                )
                print_row(kind, name, f"{whole:.2f}", f"{parts:.2f}", f"{parts / whole:.1f}")


if __name__ == "__main__":
    main()
