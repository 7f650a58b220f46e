"""Time and peak memory on a table's rows, repeated to two sizes, under `--memory_limit 2GB`.

python -m benchmarks.scale SOURCE.csv[.gz] TARGET [--release CHECKOUT]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.profile_speed import repeat_rows
from benchmarks.tables import COMMAND, print_heading, print_row

SIZES = (200_000_000, 2_000_000_000)
LIMIT = ["--memory_limit", "2GB"]


def measured(*command: object, checkout: Path | None = None, digits: int = 0) -> tuple[str, str]:
    """The seconds, and the most that the process and its children held resident together."""
    began, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as log:
        run = psutil.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log, cwd=checkout
        )
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [run, *run.children(True)]))
            time.sleep(0.05)
        if run.returncode:
            log.seek(0)
            raise RuntimeError(log.read())
    return f"{time.monotonic() - began:.{digits}f}", f"{peak / 1e9:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--sizes", nargs="+", type=float, default=SIZES)
    parser.add_argument(
        "--time_limit", type=int, default=300, help="That of the search. 0 skips it."
    )
    parser.add_argument("--release", type=Path, help="Another checkout, to predict in turn.")
    options = parser.parse_args()
    print_heading(["File", "Command", "Seconds", "Peak, GB"])
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "rows.csv")
        train = [
            *COMMAND,
            "train",
            "--train_csv_path",
            path,
            "--target_var",
            options.target,
            *LIMIT,
        ]
        for size in options.sizes:
            repeat_rows(options.source, path, int(size))
            name, job = f"{path.stat().st_size / 1e9:.2f} GB", Path(scratch, str(size))
            epoch = ["--name", "dnnregressor", "--num_epochs", 1, "--job-dir", job]
            print_row(name, "one epoch of `dnnregressor`", *measured(*train, *epoch))
            output = ["--output", Path(scratch, "predictions.csv")]
            print_row(name, "`predict`", *measured(*COMMAND, "predict", job, path, *output, *LIMIT))
            if (release := options.release) and size == options.sizes[0]:
                measured(*train, *epoch[:-1], Path(scratch, "release"), checkout=release)
            if release:  # The same network, though it learned from the smallest file.
                given = [*COMMAND, "predict", Path(scratch, "release"), path, *output, *LIMIT]
                print_row(name, "The release's `predict`", *measured(*given, checkout=release))
            reading = [
                sys.executable,
                "-c",
                "import pandas, sys; pandas.read_csv(sys.argv[1])",
                path,
            ]
            print_row(name, "`pandas.read_csv` alone", *measured(*reading))
        if options.time_limit:
            job = Path(scratch, "auto")
            figures = measured(*train, "--time_limit", options.time_limit, "--job-dir", job)
            rows = json.loads((job / "metrics.json").read_text())["training"]["rows"]
            print_row(name, f"`auto --time_limit {options.time_limit}`, on {rows:,} rows", *figures)


if __name__ == "__main__":
    main()
