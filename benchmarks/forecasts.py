"""Forecasts beside their peers, and what ten times the series cost.

python -m benchmarks.forecasts DATA_FOLDER [PANEL or scale...]

MLForecast's and AutoGluon's scores are those in the folder's `peers.jsonl`. Seasonal naive and a
recursive LightGBM are measured here. The model sees no test amount, and is scored by this file.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

import tabkiln
from benchmarks.scale import measured
from benchmarks.tables import COMMAND, print_heading, print_row, tables, train

LEVELS = np.array([0.1, 0.5, 0.9])
SERIES, DAYS, HORIZON = (1000, 10_000), 365, 28


def recursive_lightgbm(
    series: list[np.ndarray], known: list[np.ndarray], horizon: int, season: int
) -> np.ndarray:
    """`[series, horizon]`, by one model of the next seasonal change that is fed its own answers."""
    changes = [own[season:] - own[:-season] for own in series]
    scales, lags = np.array([np.abs(own).mean() for own in changes]), 2 * season
    windows, sides = [], []
    for own, columns, scale in zip(changes, known, scales, strict=True):
        windows.append(sliding_window_view(own / scale, lags + 1))
        sides.append(np.c_[columns[season:], columns[:-season]][lags:])
    rows = np.concatenate([np.c_[y[:-horizon], x] for x, y in zip(windows, sides, strict=True)])
    settings = {"objective": "huber", "num_leaves": 63, "verbose": -1}
    model = lightgbm.train(settings, lightgbm.Dataset(rows[:, :-1], rows[:, -1]), 300)
    recent, amounts = (
        np.array([x[-1, 1:] for x in windows]),
        [*np.array([x[-season:] for x in series]).T],
    )
    for step in range(-horizon, 0):
        change = model.predict(np.c_[[each[step] for each in sides], recent])
        recent = np.c_[recent[:, 1:], change]
        amounts.append(amounts[-season] + change * scales)
    return np.array(amounts[season:]).T


def accuracy(folder: Path, entry: dict[str, Any], job: Path) -> None:
    table, guides = tables(folder)[entry["name"]], [entry["series"], entry["time"]]
    horizon, season, known = entry["horizon"], entry["season"], entry["known"]
    flags = ["--task_type=forecasting", f"--horizon={horizon}", "--time_limit=60"]
    flags += [f"--group_column={guides[0]}", f"--time_column={guides[1]}"]
    seconds = train(table, job, *flags, *(["--known_columns", *known] if known else []))[1]
    history, test = (
        pd.read_csv(path, parse_dates=guides[1:], low_memory=False).sort_values(guides)
        for path in (table.train, table.test)
    )
    forecast = tabkiln.load(job).forecast(history, test.drop(columns=table.target))
    quantiles = test.merge(forecast, on=guides).filter(like="quantile_").to_numpy()
    series = [own.to_numpy(float) for _, own in history.groupby(guides[0])[table.target]]
    scales = np.repeat([np.abs(x[season:] - x[:-season]).mean() for x in series], horizon)
    actual = test[table.target].to_numpy()
    errors = (actual[:, None] - quantiles) / scales[:, None]
    both = pd.concat([history, test])
    codes = both[known].astype(str).rank(method="dense")
    columns = [own.to_numpy() for _, own in codes.groupby(both[guides[0]].to_numpy())]
    others = [
        np.array([np.resize(x[-season:], horizon) for x in series]),
        recursive_lightgbm(series, columns, horizon, season),
    ]
    peers = map(json.loads, (folder / "peers.jsonl").read_text().splitlines())
    stored = {each["peer"]: each for each in peers if each["name"] == table.name}
    print_row(
        table.name,
        f"{2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean():.3f}",
        *(
            f"{stored[x]['quantile_loss']:.3f}"
            for x in ("autogluon", "mlforecast", "seasonal_naive")
        ),
        f"{np.abs(errors[:, 1]).mean():.3f}",
        *(f"{np.mean(np.abs(actual - np.ravel(each)) / scales):.3f}" for each in others),
        f"{np.mean((errors[:, 0] >= 0) & (errors[:, 2] <= 0)):.1%}",
        f"{seconds:.0f}",
    )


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


def scale(scratch: Path) -> None:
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
                "--time_limit=60",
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
    parser.add_argument("work", nargs="*")
    given = parser.parse_args()
    entries = json.loads((given.folder / "manifest.json").read_text())
    panels = {entry["name"]: entry for entry in entries if entry["suite"] == "forecast"}
    work = given.work or [*panels, "scale"]
    losses = ["quantile_loss", "AutoGluon", "MLForecast", "Seasonal naive"]
    print_heading(
        ["Panel", *losses, "mase", "Seasonal naive", "Recursive LightGBM", "Covered", "s"]
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in (each for each in work if each != "scale"):
            accuracy(given.folder, panels[name], Path(scratch, name))
        if "scale" in work:
            scale(Path(scratch))


if __name__ == "__main__":
    main()
