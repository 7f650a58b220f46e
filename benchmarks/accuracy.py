"""`--name auto` beside AutoGluon on a data folder's `accuracy` and `hard` tables.

python -m benchmarks.accuracy DATA_FOLDER [--tables NAME...] [--time_limit 60]

AutoGluon's results at the same limit are read from the folder's `peers.jsonl`, unless --peer_python
names an interpreter that has it: then it runs again, right after each of our runs. --rerun and
--rerun_on narrow that to some presets and tables.

The best plain model is the best of the stored runs of LightGBM and CatBoost, and of those in
`plain_models.py`.
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tabkiln
from benchmarks.plain_models import plain_errors
from benchmarks.serving import onnx_speed, saved_model_speed
from benchmarks.tables import Table, peer_runs, print_heading, print_row, tables, train

PRESETS = ("medium", "best_v150")
SUITES = ("accuracy", "hard")
PLAIN_PEERS = ("lightgbm", "catboost")
Run = dict[str, Any]


def ours(table: Table, job: Path, seconds: float) -> Run:
    found, took = train(table, job, "--task_type", table.task, "--time_limit", seconds)
    export = job / "export" / str(found["version"])
    scores = tabkiln.load(export).evaluate(table.test)
    metric = "rmse" if table.task == "regression" else "log_loss"
    error, validation = scores[metric], found["eval"]
    noise = row_deviation(export, table, error) * math.sqrt(
        1 / scores["rows"] + 1 / validation["rows"]
    )
    return {
        "name": table.name,
        "suite": table.suite,
        **scores,
        "error": error,
        "above_validation": (error - validation[metric]) / noise,
        "seconds": took,
        "export_seconds": found["seconds"]["export"],
        "search": found["seconds"]["search"] / seconds,
        "megabytes": (export / "assets.extra/model.onnx").stat().st_size / 1e6,
        **onnx_speed(export, table),
        "saved_model": saved_model_speed(export, table),
    }


def row_deviation(export: Path, table: Table, error: float) -> float:
    """Return the standard deviation of what one test row adds to the `error`."""
    labels = pd.read_csv(table.test, dtype=str, keep_default_na=False)[table.target]
    answers = tabkiln.load(export).predict(table.test)
    if table.task == "regression":
        squares = (answers["prediction"].to_numpy() - labels.to_numpy(float)) ** 2
        return squares.std() / (2 * error)  # The delta method, for the root of a mean.
    columns = answers.columns.str.lower().get_indexer("probability_" + labels.str.lower())
    assert (columns >= 0).all()
    true = answers.to_numpy()[np.arange(len(labels)), columns].astype(float)
    return np.log(np.maximum(true, 1e-7)).std()


def stored_runs(folder: Path, table: Table) -> list[Run]:
    """Return the peers' stored runs that scored the table."""
    return [run for run in peer_runs(folder, table.name) if "error" in run]


def best_plain_error(folder: Path, table: Table) -> float:
    stored = [run["error"] for run in stored_runs(folder, table) if run["peer"] in PLAIN_PEERS]
    return min([*stored, *plain_errors(table).values()])


def theirs(table: Table, preset: str, options: argparse.Namespace) -> Run | None:
    if (
        options.peer_python
        and preset in options.rerun
        and table.name in (options.rerun_on or [table.name])
    ):
        script = Path(__file__).with_name("autogluon_peer.py")
        given = [
            table.train,
            table.test,
            table.target,
            table.task,
            preset,
            options.peer_limit or options.time_limit,
        ]
        output = subprocess.check_output([options.peer_python, script, *map(str, given)], text=True)
        return json.loads(output.splitlines()[-1]) | {"rerun": f"{preset} on {table.name}"}
    wanted = {"peer": f"autogluon:{preset}", "limit_s": options.peer_limit or options.time_limit}
    stored = stored_runs(options.data, table)
    return next((run for run in stored if wanted.items() <= run.items()), None)


def print_ratios(runs: list[Run]) -> None:
    print()
    print_heading(["Tables", "Geometric mean", "Median", "Worst", "Lower on"])
    for suites in (*zip(SUITES), SUITES):
        if ratios := [run["ratio"] for run in runs if run["suite"] in suites]:
            means = statistics.geometric_mean(ratios), statistics.median(ratios), max(ratios)
            title = f"{len(ratios)} {' and '.join(suites)}"
            print_row(title, *(f"{x:.3f}" for x in means), sum(ratio < 1 for ratio in ratios))


def print_times(runs: list[Run]) -> None:
    shares, longest = [run["search"] for run in runs], max(run["seconds"] for run in runs)
    print(f"\nLongest run: {longest:.1f} s.")
    print(f"Search, of the limit: median {statistics.median(shares):.0%}, least {min(shares):.0%}.")
    systems = {"tabkiln": runs, "Its SavedModel": [run["saved_model"] for run in runs]}
    for name, found in (systems | {"medium": [run["medium"] for run in runs]}).items():
        row, batch = (statistics.median(x[key] for x in found) for key in ("row_ms", "rows_per_s"))
        print(f"{name}, medians: {row:.2f} ms for one row, {batch:,.0f} rows a second.")
    for own in runs:
        for peer in (own[preset] for preset in PRESETS if "rerun" in (own[preset] or ())):
            speeds = (
                f"{run['row_ms']:.2f} ms, {run['rows_per_s']:,.0f} rows/s" for run in (own, peer)
            )
            print("Side by side with {}: {} against {}.".format(peer["rerun"], *speeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--time_limit", type=float, default=60)
    parser.add_argument("--peer_limit", type=float, help="AutoGluon's seconds, if not the same.")
    parser.add_argument("--peer_python")
    parser.add_argument("--rerun", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--rerun_on", nargs="+", metavar="TABLE")
    parser.add_argument("--keep", type=Path, help="A new folder to keep the jobs in.")
    options = parser.parse_args()
    known, runs = tables(options.data), []
    names = options.tables or [x for suite in SUITES for x in known if known[x].suite == suite]
    speeds = ["Row, ms", "Rows/s", "MB", "SavedModel: row, ms", "Rows/s"]
    comparisons = ["Over medium", "Over the best plain", "Above validation"]
    print_heading(["Table", "tabkiln", *PRESETS, *comparisons, "Run, s", "Export, s", *speeds])
    for table in map(known.__getitem__, names):
        with tempfile.TemporaryDirectory() as scratch:
            own = ours(table, Path(options.keep or scratch, table.name), options.time_limit)
        peers = {preset: theirs(table, preset, options) for preset in PRESETS}
        if not (medium := peers["medium"]):
            parser.error(f"no stored run of {table.name} has this limit. Pass --peer_python.")
        runs.append(own := own | peers | {"ratio": own["error"] / medium["error"]})
        digits = 4 if own["error"] < 1e4 else 6
        print_row(
            table.name,
            *(f"{each['error']:.{digits}g}" if each else "" for each in (own, *peers.values())),
            f"{own['ratio']:.3f}",
            f"{own['error'] / best_plain_error(options.data, table):.3f}",
            f"{own['above_validation']:+.1f}",
            f"{own['seconds']:.1f}",
            f"{own['export_seconds']:.1f}",
            f"{own['row_ms']:.2f}",
            f"{own['rows_per_s']:,.0f}",
            f"{own['megabytes']:.0f}",
            f"{own['saved_model']['row_ms']:.2f}",
            f"{own['saved_model']['rows_per_s']:,.0f}",
        )
    print_ratios(runs)
    print_times(runs)


if __name__ == "__main__":
    main()
