"""`--name auto` beside AutoGluon on a data folder's `accuracy` tables.

python -m benchmarks.accuracy DATA_FOLDER [--tables NAME...] [--peer_python PYTHON]

AutoGluon's results are read from the folder's `peers.jsonl`, unless --peer_python names an
interpreter that has it: then it runs again, right after each of our runs. --rerun and --rerun_on
narrow that to some presets and tables.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import tabkiln
from benchmarks.serving import onnx_speed, saved_model_speed
from benchmarks.tables import Table, print_heading, print_row, tables, train

PRESETS = ("medium", "best_v150")


def ours(table: Table, job: Path, seconds: float) -> dict[str, Any]:
    found, took = train(table, job, "--task_type", table.task, "--time_limit", seconds)
    export = job / "export" / str(found["version"])
    scores = tabkiln.load(export).evaluate(table.test)
    error = scores["rmse" if table.task == "regression" else "log_loss"]
    return {
        "name": table.name,
        **scores,
        "error": error,
        "seconds": took,
        "megabytes": (export / "assets.extra/model.onnx").stat().st_size / 1e6,
        **onnx_speed(export, table),
        "saved_model": saved_model_speed(export, table),
    }


def theirs(table: Table, preset: str, options: argparse.Namespace) -> dict[str, Any]:
    if (
        options.peer_python
        and preset in options.rerun
        and table.name in (options.rerun_on or [table.name])
    ):
        script = Path(__file__).with_name("autogluon_peer.py")
        given = [table.train, table.test, table.target, table.task, preset, str(options.time_limit)]
        output = subprocess.check_output([options.peer_python, script, *map(str, given)], text=True)
        return json.loads(output.splitlines()[-1]) | {"rerun": f"{preset} on {table.name}"}
    stored = map(json.loads, (options.data / "peers.jsonl").read_text().splitlines())
    return next(
        run for run in stored if (run["peer"], run["name"]) == (f"autogluon:{preset}", table.name)
    )


def summarise(runs: list[list[dict[str, Any]]]) -> None:
    ratio = statistics.geometric_mean(own["error"] / medium["error"] for own, medium, _ in runs)
    wins = sum(own["error"] < min(peer["error"] for peer in peers) for own, *peers in runs)
    print(f"\nError over AutoGluon medium's, geometric mean: {ratio:.3f}.")
    print(f"Lower than both presets on {wins} of {len(runs)} tables.")
    print(f"Longest run: {max(run[0]['seconds'] for run in runs):.1f} s.")
    by_name = dict(zip(("tabkiln", *PRESETS), zip(*runs, strict=True), strict=True))
    by_name["Its SavedModel"] = tuple(own["saved_model"] for own, *_ in runs)
    for name, found in by_name.items():
        row, batch = (statistics.median(x[key] for x in found) for key in ("row_ms", "rows_per_s"))
        print(f"{name}, medians: {row:.2f} ms for one row, {batch:,.0f} rows a second.")
    for own, *peers in runs:
        for peer in (peer for peer in peers if "rerun" in peer):
            speeds = (
                f"{run['row_ms']:.2f} ms, {run['rows_per_s']:,.0f} rows/s" for run in (own, peer)
            )
            print("Side by side with {}: {} against {}.".format(peer["rerun"], *speeds))


def print_coverage(runs: list[dict[str, Any]]) -> None:
    """With twice the standard error that a true 90% has on so many rows."""
    print()
    print_heading(["Table", "Test rows", "Coverage", "Sampling error"])
    for run in (run for run in runs if "coverage" in run):
        error = 2 * (0.9 * 0.1 / run["rows"]) ** 0.5
        print_row(run["name"], f"{run['rows']:,}", f"{run['coverage']:.1%}", f"±{error:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--time_limit", type=float, default=60)
    parser.add_argument("--peer_python")
    parser.add_argument("--rerun", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--rerun_on", nargs="+", metavar="TABLE")
    parser.add_argument("--keep", type=Path, help="A new folder to keep the jobs in.")
    options = parser.parse_args()
    known, runs = tables(options.data), []
    names = options.tables or [name for name in known if known[name].suite == "accuracy"]
    speeds = ["Row, ms", "Rows/s", "MB", "SavedModel: row, ms", "Rows/s"]
    print_heading(["Table", "tabkiln", *PRESETS, "Over medium", "Run, s", *speeds])
    for table in map(known.__getitem__, names):
        with tempfile.TemporaryDirectory() as scratch:
            own = ours(table, Path(options.keep or scratch, table.name), options.time_limit)
        run = [own, *(theirs(table, preset, options) for preset in PRESETS)]
        runs.append(run)
        print_row(
            table.name,
            *(f"{each['error']:.{4 if own['error'] < 1e4 else 5}g}" for each in run),
            f"{own['error'] / run[1]['error']:.3f}",
            f"{own['seconds']:.0f}",
            f"{own['row_ms']:.2f}",
            f"{own['rows_per_s']:,.0f}",
            f"{own['megabytes']:.0f}",
            f"{own['saved_model']['row_ms']:.2f}",
            f"{own['saved_model']['rows_per_s']:,.0f}",
        )
    summarise(runs)
    print_coverage([own for own, *_ in runs])


if __name__ == "__main__":
    main()
