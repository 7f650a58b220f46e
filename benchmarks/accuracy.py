"""`--name auto` beside AutoGluon on a data folder's `accuracy` and `hard` tables.

python -m benchmarks.accuracy DATA_FOLDER [--tables NAME...] [--time_limit 60]

AutoGluon's results at the same limit are read from the folder's `peers.jsonl`, unless --peer_python
names an interpreter that has it: then it runs again, right after each of our runs. --rerun and
--rerun_on narrow that to some presets and tables.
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
SUITES = ("accuracy", "hard")
Run = dict[str, Any]


def ours(table: Table, job: Path, seconds: float) -> Run:
    found, took = train(table, job, "--task_type", table.task, "--time_limit", seconds)
    export = job / "export" / str(found["version"])
    scores = tabkiln.load(export).evaluate(table.test)
    error = scores["rmse" if table.task == "regression" else "log_loss"]
    return {
        "name": table.name,
        "suite": table.suite,
        **scores,
        "error": error,
        "seconds": took,
        "search": found["seconds"]["search"] / seconds,
        "megabytes": (export / "assets.extra/model.onnx").stat().st_size / 1e6,
        **onnx_speed(export, table),
        "saved_model": saved_model_speed(export, table),
    }


def theirs(table: Table, preset: str, options: argparse.Namespace) -> Run | None:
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
    wanted = {"peer": f"autogluon:{preset}", "name": table.name, "limit_s": options.time_limit}
    return next((run for run in stored if wanted.items() <= run.items() and "error" in run), None)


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
    parser.add_argument("--peer_python")
    parser.add_argument("--rerun", nargs="+", choices=PRESETS, default=PRESETS)
    parser.add_argument("--rerun_on", nargs="+", metavar="TABLE")
    parser.add_argument("--keep", type=Path, help="A new folder to keep the jobs in.")
    options = parser.parse_args()
    known, runs = tables(options.data), []
    names = options.tables or [x for suite in SUITES for x in known if known[x].suite == suite]
    speeds = ["Row, ms", "Rows/s", "MB", "SavedModel: row, ms", "Rows/s"]
    print_heading(["Table", "tabkiln", *PRESETS, "Over medium", "Run, s", "Search", *speeds])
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
            f"{own['seconds']:.0f}",
            f"{own['search']:.0%}",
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
