"""This checkout beside an earlier release: training, exporting, scoring and serving.

python -m benchmarks.release DATA_FOLDER RELEASE_CHECKOUT JOBS_FOLDER [--tables NAME...]

Both train each table in turn, unless JOBS_FOLDER already holds that job. The release runs in this
environment, from its own checkout. The load on the servers comes from `wrk`, on the same cores.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import tabkiln
from benchmarks.load import load_result, running, start_load, write_script
from benchmarks.serving import onnx_speed, saved_model_speed
from benchmarks.tables import COMMAND, Table, print_heading, print_row, tables, train
from trainer.export.versions import find_export

Figures = dict[str, float]


def measured(table: Table, job: Path, checkout: Path | None) -> Figures:
    if not (job / "metrics.json").exists():
        train(table, job, "--task_type", table.task, "--time_limit", 60, checkout=checkout)
    metrics, export = json.loads((job / "metrics.json").read_text()), Path(find_export(str(job)))
    scores = tabkiln.load(export).evaluate(table.test)
    speed = saved_model_speed(export, table)
    return {
        "error": scores["rmse" if table.task == "regression" else "log_loss"],
        "first trial, s": json.loads((job / "leaderboard.json").read_text())["candidates"][0][
            "seconds"
        ],
        "trials": metrics["training"]["trials"],
        "export, s": metrics["seconds"]["export"],
        "SavedModel, ms": speed["row_ms"],
        "SavedModel, rows/s": speed["rows_per_s"],
        **dict(
            zip(
                ("scoring, ms", "scoring, rows/s"),
                (speed if checkout else onnx_speed(export, table)).values(),
                strict=True,
            )
        ),
    }


def whole_predict(job: Path, table: Table, checkout: Path | None) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    command = ["/usr/bin/time", "-f", "%M", *COMMAND, "predict", str(job), str(table.test)]
    began = time.monotonic()
    done = subprocess.run(command, capture_output=True, check=True, cwd=checkout)
    return time.monotonic() - began, int(done.stderr.split()[-1]) * 1024 / 1e6


def compare_predict(jobs: list[Path], table: Table, checkouts: list[Path | None]) -> None:
    runs = [
        [whole_predict(x, table, y) for x, y in zip(jobs, checkouts, strict=True)] for _ in range(5)
    ]
    print_heading([f"predict on {table.name}", "Seconds", "MB"])
    for name, own in zip(("tabkiln", "release"), zip(*runs, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*own, strict=True))
        print_row(name, f"{seconds:.2f}", f"{megabytes:.0f}")


def compare_serve(jobs: list[Path], table: Table, checkouts: list[Path | None]) -> None:
    print_heading(
        [f"serve on {table.name}", "Clients", "Requests/s", "Median, ms", "99%, ms", "Failed", "MB"]
    )
    servers = [("tabkiln", 0, []), ("tabkiln, 2 workers", 0, ["--workers=2"]), ("release", 1, [])]
    for name, side, flags in servers:
        job, checkout = jobs[side], checkouts[side]
        command = [*COMMAND, "serve", str(job), "--port=0", *flags]
        with tempfile.TemporaryDirectory() as scratch, running(command, checkout) as (url, server):
            script = write_script(Path(find_export(str(job))), table.test, Path(scratch))
            for clients in (1, 32):
                figures = load_result(start_load(url, script, clients, 10))
                size = sum(each.memory_info().rss for each in (server, *server.children()))
                print_row(name, clients, *figures, f"{size / 1e6:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "release", "jobs"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--tables", nargs="+")
    options = parser.parse_args()
    known, checkouts = tables(options.data), [None, options.release]
    runs: list[tuple[Figures, Figures]] = []

    def jobs(name: str) -> list[Path]:
        return [options.jobs / name, options.jobs / "release" / name]

    for name in options.tables or [name for name in known if known[name].suite == "accuracy"]:
        own, other = (
            measured(known[name], *each) for each in zip(jobs(name), checkouts, strict=True)
        )
        if not runs:
            print_heading(["Table: ours / the release's", *own])
        print_row(name, *(f"{own[key]:,.5g} / {other[key]:,.5g}" for key in own))
        runs.append((own, other))
    print_heading(["Over the tables", "Median", "The release's", "Ratio, geometric mean"])
    for key in runs[0][0]:
        medians = (f"{statistics.median(run[side][key] for run in runs):,.5g}" for side in (0, 1))
        print_row(
            key, *medians, f"{statistics.geometric_mean(x[key] / y[key] for x, y in runs):.3f}"
        )
    compare_predict(jobs("telco_churn"), known["telco_churn"], checkouts)
    compare_serve(jobs("adult"), known["adult"], checkouts)


if __name__ == "__main__":
    main()
