"""Counts, quantiles, several targets, monotone columns and decisions, beside their peers.

python -m benchmarks.heads DATA_FOLDER [WORK...]

The peers' errors are those in the folder's `peers.jsonl`. LightGBM's are also measured here.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.model_selection import KFold

import tabkiln
from benchmarks.tables import Table, peer_runs, print_heading, print_row, tables, train
from trainer.scoring.loaded import Model

LEVELS = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class Bench:
    folder: Path
    scratch: Path

    def trained(self, table: Table, *flags: object) -> tuple[Model, pd.DataFrame, str]:
        """The model, the test rows, and the seconds that training took."""
        job = Path(tempfile.mkdtemp(dir=self.scratch))
        seconds = train(table, job, *flags)[1]
        return tabkiln.load(job), pd.read_csv(table.test), f"{seconds:.0f}"

    def stored(self, name: str, metric: str) -> float:
        return min(x["error"] for x in peer_runs(self.folder, name) if x.get("metric") == metric)

    def table(self, name: str) -> Table:
        return tables(self.folder)[name]


def folded_lightgbm(
    rows: pd.DataFrame, labels: pd.Series, test: pd.DataFrame, objective: str, weights: pd.Series
) -> np.ndarray:
    """The mean prediction of five folds' models, each stopped early."""
    both = pd.concat([rows, test[rows.columns]])
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    settings = {"objective": objective, "learning_rate": 0.05, "verbose": -1}
    every = lightgbm.Dataset(both[: len(rows)], labels, weight=weights)
    predictions = []
    for own, held_out in KFold(5, shuffle=True, random_state=0).split(rows):
        validation, stop = [every.subset(held_out)], [lightgbm.early_stopping(50, verbose=False)]
        model = lightgbm.train(settings, every.subset(own), 2000, validation, callbacks=stop)
        predictions.append(model.predict(both[len(rows) :]))
    return np.mean(predictions, axis=0)


def counts(bench: Bench) -> None:
    table = bench.table("fremtpl2")
    flags = "--objective=poisson", "--exposure_column=Exposure", "--time_limit=90"
    model, test, seconds = bench.trained(table, *flags)
    once, twice = (model.predict(test.assign(Exposure=n * test.Exposure)) for n in (1, 2))
    own = metrics.mean_poisson_deviance(test.ClaimNb, once.prediction)
    rows = pd.read_csv(table.train)
    claims, exposure = rows.pop("ClaimNb"), rows.pop("Exposure")
    rates = folded_lightgbm(rows, claims / exposure, test, "poisson", exposure)
    here = metrics.mean_poisson_deviance(test.ClaimNb, rates * test.Exposure)
    peer = f"{bench.stored(table.name, 'poisson_deviance'):.5f} (here {here:.5f})"
    exact = f"twice the exposure doubles {np.mean(twice.prediction == 2 * once.prediction):.0%}"
    print_row(table.name, "Poisson deviance", f"{own:.5f}", peer, seconds, exact)


def quantiles(name: str, bench: Bench) -> None:
    table = bench.table(name)
    model, test, seconds = bench.trained(table, "--time_limit=60", "--quantiles", *LEVELS)
    found, labels = model.predict(table.test), test[table.target]
    columns = {level: found[f"quantile_{level}"] for level in LEVELS}
    own = np.mean([metrics.mean_pinball_loss(labels, x, alpha=q) for q, x in columns.items()])
    shares = ", ".join(
        f"{np.mean(labels <= x):.3f} ± {np.sqrt(q * (1 - q) / len(x)):.3f}"
        for q, x in columns.items()
    )
    peer = bench.stored(name, "pinball_loss")
    print_row(name, "pinball loss", f"{own:.5g}", f"{peer:.5g}", seconds, f"shares {shares}")


def several(bench: Bench) -> None:
    table = bench.table("scene")
    names = list(table.target)
    model, test, seconds = bench.trained(table, "--target_var", *names, "--time_limit=90")
    found, rows = model.predict(test), pd.read_csv(table.train)
    own = np.mean([metrics.log_loss(test[x], found[f"{x}/probability_1"]) for x in names])
    peer = partial(folded_lightgbm, rows.drop(columns=names), test=test, objective="binary")
    here = np.mean([metrics.log_loss(test[x], peer(rows[x], weights=None)) for x in names])
    stored = f"{bench.stored(table.name, 'log_loss'):.4f} (here {here:.4f})"
    print_row(table.name, "mean log loss", f"{own:.4f}", stored, seconds, "")


def monotone(bench: Bench) -> None:
    """Each of 200 test rows is swept from far below the training range to far above it."""
    table, flags = bench.table("king_county"), ("--increasing=sqft_living", "--decreasing=yr_built")
    free, test, _ = bench.trained(table, "--time_limit=60")
    model, _, seconds = bench.trained(table, "--time_limit=60", *flags)
    violations = 0
    for name, sign in (("sqft_living", 1), ("yr_built", -1)):
        inside = np.linspace(test[name].min(), test[name].max(), 200)
        sweep = np.r_[-1e9, -1e5, 0, inside, 1e5, 1e9]
        rows = test.loc[test.index[:200].repeat(len(sweep))].assign(**{name: np.tile(sweep, 200)})
        steps = np.diff(model.predict(rows).prediction.to_numpy().reshape(200, -1))
        violations += int(np.sum(sign * steps < 0))
    own, peer = (f"{each.evaluate(test)['rmse']:.0f}" for each in (model, free))
    print_row(table.name, "RMSE, monotone", own, peer, seconds, f"{violations} violations")


def recall(bench: Bench) -> None:
    table = bench.table("bank_marketing")
    model, test, seconds = bench.trained(table, "--min_recall=0.9", "--time_limit=60")
    report = model.evaluate(test)
    error = np.sqrt(0.09 / list(report["per_class"].values())[1]["count"])
    own, more = f"{report['recall']:.3f} ± {error:.3f}", f"precision {report['precision']:.3f}"
    print_row(table.name, "recall", own, "", seconds, more)


def intervals(bench: Bench) -> None:
    """The sampling error is two standard errors of a true 90% on so many rows."""
    print()
    print_heading(["Table", "Test rows", "Coverage", "Sampling error", "Below", "Above"])
    for table in tables(bench.folder).values():
        if table.suite in ("accuracy", "hard") and table.task == "regression":
            model, test, _ = bench.trained(table, "--time_limit=20")
            found, labels = model.predict(table.test), test[table.target]
            below, above = np.mean(labels < found.lower), np.mean(labels > found.upper)
            coverage = f"{1 - below - above:.1%}", f"±{2 * np.sqrt(0.09 / len(test)):.1%}"
            print_row(table.name, f"{len(test):,}", *coverage, f"{below:.1%}", f"{above:.1%}")


WORK: dict[str, Callable[[Bench], None]] = {
    "counts": counts,
    **{name: partial(quantiles, name) for name in ("king_county", "insurance", "bike_sharing")},
    "several": several,
    "monotone": monotone,
    "recall": recall,
    "intervals": intervals,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", nargs="*", help=f"Some of {', '.join(WORK)}. Default: all.")
    options = parser.parse_args()
    print_heading(["Table", "Test score", "tabkiln", "Peer", "Seconds", "Also"])
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.work or WORK:
            WORK[name](Bench(options.data, Path(scratch)))


if __name__ == "__main__":
    main()
