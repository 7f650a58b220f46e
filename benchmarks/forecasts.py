"""Forecasts beside their peers, and what ten times the series cost.

python -m benchmarks.forecasts DATA_FOLDER [PANEL, SUITE or scale...] [--time_limit SECONDS]
    [--pretrained NAME]

The peers' scores are those in the folder's `peers.jsonl`. The model sees no test amount, and is
scored by this file.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

import tabkiln
from benchmarks.scale import measured
from benchmarks.tables import COMMAND, peer_runs, print_heading, print_row, tables, train

SUITES = ("forecast", "panels")
LEVELS = np.array([0.1, 0.5, 0.9])
SERIES, DAYS, HORIZON = (1000, 10_000), 365, 28
# The peers that get a column, by their names in `peers.jsonl`. Any peer may be the best.
SHOWN_PEERS = {
    "chronos_2": "Chronos-2",
    "autogluon": "AutoGluon",
    "mlforecast": "MLForecast",
    "seasonal_naive": "Seasonal naive",
}


def peer_losses(folder: Path, panel: str) -> dict[str, float]:
    """Return each peer's quantile loss on a panel. Our own releases are no peers."""
    return {
        run["peer"]: run["quantile_loss"]
        for run in peer_runs(folder, panel)
        if not run["peer"].startswith("tabkiln")
    }


def scores_on_test(folder: Path, entry: dict[str, Any], job: Path, *flags: str) -> dict[str, float]:
    """Train on the panel of a manifest's `entry`, and score the forecast of its test rows."""
    table, series, time = tables(folder)[entry["name"]], entry["series"], entry["time"]
    flags += ("--task_type=forecasting", f"--horizon={entry['horizon']}")
    flags += (f"--group_column={series}", f"--time_column={time}")
    if entry["known"]:
        flags += ("--known_columns", *entry["known"])
    _, seconds = train(table, job, *flags)
    history, test = (
        pd.read_csv(path, parse_dates=[time], low_memory=False).sort_values([series, time])
        for path in (table.train, table.test)
    )
    forecast = tabkiln.load(job).forecast(history, test.drop(columns=table.target))
    steps = test.merge(forecast, how="left", on=[series, time])
    changes = history.groupby(series)[table.target].diff(entry["season"]).abs()
    scales = steps[series].map(changes.groupby(history[series]).mean()).to_numpy()
    actual, quantiles = steps[table.target].to_numpy(), steps.filter(like="quantile_").to_numpy()
    errors = (actual[:, None] - quantiles) / scales[:, None]
    return {
        "quantile_loss": 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(),
        "mase": np.abs(errors[:, 1]).mean(),
        "coverage": np.mean((errors[:, 0] >= 0) & (errors[:, 2] <= 0)),
        "bias": steps.prediction.sum() / actual.sum() - 1,
        "seconds": seconds,
    }


def accuracy(folder: Path, entries: list[dict[str, Any]], scratch: Path, *flags: str) -> None:
    """Print a row for each panel, and last the geometric means of the ratios to the peers."""
    ratio_names = ["Over the best peer", "Over Chronos-2"]
    score_names = ["mase", "From 0.1 to 0.9", "Total's bias", "Run, s"]
    print_heading(["Panel", "quantile_loss", *SHOWN_PEERS.values(), *ratio_names, *score_names])
    all_ratios = []
    for entry in entries:
        scores = scores_on_test(folder, entry, scratch / entry["name"], *flags)
        loss, peers = scores["quantile_loss"], peer_losses(folder, entry["name"])
        ratios = loss / min(peers.values()), loss / peers["chronos_2"]
        all_ratios.append(ratios)
        print_row(
            entry["name"],
            f"{loss:.3f}",
            *(f"{peers[name]:.3f}" if name in peers else "" for name in SHOWN_PEERS),
            *(f"{ratio:.3f}" for ratio in ratios),
            f"{scores['mase']:.3f}",
            f"{scores['coverage']:.1%}",
            f"{scores['bias']:+.1%}",
            f"{scores['seconds']:.0f}",
        )
    means = [f"{geometric_mean(column):.3f}" for column in zip(*all_ratios, strict=True)]
    print_row("Geometric mean", *[""] * (1 + len(SHOWN_PEERS)), *means, *[""] * len(score_names))


def shops(count: int) -> pd.DataFrame:
    """Daily counts of very different sizes, each with its own week, drift and promotions."""
    random, steps = np.random.default_rng(0), DAYS + HORIZON
    promo = random.random((count, steps)) < 0.15
    logs = random.normal(2, 1.5, (count, 1)) + 0.4 * promo
    logs += random.normal(0, 0.3, (count, 7))[:, np.arange(steps) % 7]
    logs += random.normal(0, 0.02, (count, steps)).cumsum(axis=1)
    days = pd.date_range("2024-01-01", periods=steps)
    rows = pd.MultiIndex.from_product([range(count), days], names=["shop", "day"])
    columns = {"promo": promo.ravel() * 1, "sales": random.poisson(np.exp(logs)).ravel()}
    return pd.DataFrame(columns, rows).reset_index()


def scale(scratch: Path, *job_flags: str) -> None:
    """Print the time and the memory that training and forecasting take on many series."""
    print_heading(["Series", "train, s", "GB", "forecast, s", "GB", "pandas.read_csv, s", "GB"])
    for count in SERIES:
        rows, job = shops(count), scratch / f"job{count}"
        ahead = rows.day >= rows.day.unique()[DAYS]
        rows[~ahead].to_csv(history := scratch / "history.csv", index=False)
        rows[ahead].drop(columns="sales").to_csv(plan := scratch / "plan.csv", index=False)
        flags = ["--task_type=forecasting", f"--horizon={HORIZON}", "--target_var=sales"]
        flags += ["--group_column=shop", "--time_column=day", "--known_columns=promo"]
        reading = "import pandas, sys; pandas.read_csv(sys.argv[1], parse_dates=['day'])"
        print_row(
            f"{count:,}",
            *measured(
                *COMMAND,
                "train",
                *flags,
                *job_flags,
                "--train_csv_path",
                history,
                "--job-dir",
                job,
            ),
            *measured(*COMMAND, "forecast", job, history, "--future", plan, digits=1),
            *measured(COMMAND[0], "-c", reading, history, digits=1),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", nargs="*", default=[*SUITES, "scale"])
    parser.add_argument("--time_limit", type=float, default=60, help="Seconds for each job.")
    parser.add_argument("--pretrained", metavar="NAME", help="Is passed on to train.")
    given = parser.parse_intermixed_args()
    flags = [f"--time_limit={given.time_limit:g}"]
    if given.pretrained:
        flags.append(f"--pretrained={given.pretrained}")
    manifest = json.loads((given.folder / "manifest.json").read_text())
    panels = [entry for entry in manifest if entry["suite"] in SUITES]
    if unknown := set(given.work) - {*SUITES, "scale", *(entry["name"] for entry in panels)}:
        parser.error(f"{min(unknown)} is neither a panel, a suite nor scale.")
    chosen = [entry for entry in panels if {entry["name"], entry["suite"]} & set(given.work)]
    with tempfile.TemporaryDirectory() as scratch:
        if chosen:
            accuracy(given.folder, chosen, Path(scratch), *flags)
        if "scale" in given.work:
            scale(Path(scratch), *flags)


if __name__ == "__main__":
    main()
