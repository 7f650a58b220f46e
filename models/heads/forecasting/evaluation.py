"""A forecast's scores, in all and for each step ahead. Absolute errors are those of the median.

Every score is a ratio of two sums over the examples, so it can be added up block by block. A
series' *scale* is its mean absolute seasonal difference, which MASE and `quantile_loss` divide by.
Where examples have weights, both sums are weighted.

A *backtest* forecasts steps whose values are already known, and each such step is one example. The
*seasonal naive* forecast repeats the value of one season earlier. `levels` are the quantiles'
levels, such as 0.1 and 0.9.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from input_pipeline.framings.forecasts.backtests import Backtest, BacktestExamples
from input_pipeline.rows import Rows
from models.heads.evaluation import Evaluation, Report
from utils.arrays import Array, Arrays
from utils.custom_metric import CustomMetric
from utils.metrics import Scored, pinball, score

# The arrays that scores need beside labels and predictions, each with an entry for every example.
# `steps` says how far ahead it lies. `naive_deviations` are standard deviations of naive's errors.
_STEP_FACTS = ("medians", "steps", "scales", "naive_forecasts", "naive_deviations")


def backtest_of(rows: Rows) -> Backtest:
    """Return the backtest whose steps are these examples."""
    assert isinstance(rows.values, BacktestExamples)
    return rows.values.backtest


def scored_steps(levels: Sequence[float], answers: Arrays) -> Scored:
    """Pair forecasts with their labels, for scoring.

    `answers` holds `labels`, `predictions`, `[examples, levels]` `quantiles`, and `_STEP_FACTS`.
    The two naive facts are optional. With them, an evaluation also scores seasonal naive. It may
    hold `weights` too.
    """
    return Scored(
        answers["labels"],
        answers["predictions"],
        weights=answers.get("weights"),
        quantiles=dict(zip(levels, answers["quantiles"].T, strict=True)),
        row_facts={name: answers[name] for name in _STEP_FACTS if name in answers},
    )


def scored_naively(levels: Sequence[float], never_negative: bool, rows: Rows) -> Scored:
    """Pair a backtest's labels with the seasonal naive forecast."""
    backtest = backtest_of(rows)
    answers = naive_answers(backtest.naive_facts, levels, never_negative)
    return scored_steps(levels, backtest.facts | answers)


def naive_answers(facts: Arrays, levels: Sequence[float], never_negative: bool) -> Arrays:
    """Return the seasonal naive forecast with normal quantiles, from a backtest's `naive_facts`."""
    centres = facts["naive_forecasts"]
    quantiles = centres[:, None] + np.outer(facts["naive_deviations"], ndtri(levels))
    quantiles = quantiles.clip(0) if never_negative else quantiles
    return {"predictions": centres, "medians": centres, "quantiles": quantiles}


def score_terms(scored: Scored) -> dict[str, tuple[Array, Array]]:
    """Return what each example adds to the numerator and the denominator of each score.

    The terms of `rmse` are squared. A series that never changed has no scale, and so no part in
    the scaled scores. `bias` is the sum of the means over the sum of the labels, less 1.
    """
    labels, scales, quantiles = scored.labels, scored.row_facts["scales"], scored.quantiles
    errors = np.abs(labels - scored.row_facts["medians"])
    losses = 2 * np.mean([pinball(labels - q, level) for level, q in quantiles.items()], axis=0)
    ones = np.ones(len(labels))
    terms = {
        "quantile_loss": (np.nan_to_num(losses / scales), ones * (scales > 0)),
        "mase": (np.nan_to_num(errors / scales), ones * (scales > 0)),
        "wape": (errors, np.abs(labels)),
        "bias": (scored.estimates - labels, labels),
    }
    if len(quantiles) > 1:
        inside = (quantiles[min(quantiles)] <= labels) & (labels <= quantiles[max(quantiles)])
        terms["coverage"] = ones * inside, ones
    terms |= {"mae": (errors, ones), "rmse": ((labels - scored.estimates) ** 2, ones)}
    weights = scored.row_weights
    return {name: (above * weights, below * weights) for name, (above, below) in terms.items()}


def step_score(metric: str, scored: Scored) -> float:
    """Compute one metric over all the examples."""
    if isinstance(metric, CustomMetric):
        return score(metric, scored)
    numerators, denominators = score_terms(scored)[metric]
    return _ratio(metric, numerators.sum(), denominators.sum())


class ForecastEvaluation(Evaluation):
    """Adds up a forecast's scores, and those of seasonal naive where the examples bring that."""

    def __init__(self, season: int, never_negative: bool) -> None:
        super().__init__()
        self._season = season
        self._never_negative = never_negative
        self._naive: ForecastEvaluation | None = None
        # The numerator and the denominator of each score, by step.
        self._by_step = defaultdict[int, dict[str, Array]](lambda: defaultdict(lambda: np.zeros(2)))

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        steps = scored.row_facts["steps"]
        if "naive_forecasts" in scored.row_facts:
            levels = list(scored.quantiles)
            facts = {"labels": scored.labels, "steps": steps, "scales": scored.row_facts["scales"]}
            answers = naive_answers(scored.row_facts, levels, self._never_negative)
            self._naive = self._naive or ForecastEvaluation(self._season, self._never_negative)
            self._naive.add(replace(scored_steps(levels, facts | answers), weights=scored.weights))
        present = np.unique(steps).tolist()
        for name, terms in score_terms(scored).items():
            sums = np.stack([np.bincount(steps, side) for side in terms], axis=1)
            self.sums[name] += sums.sum(axis=0)
            for step in present:
                self._by_step[step][name] += sums[step]

    def scores(self) -> dict[str, float]:
        return {name: _ratio(name, *sums) for name, sums in self.sums.items()}

    def details(self) -> Report:
        by_step = {}
        for step, sums_by_name in sorted(self._by_step.items()):
            by_step[str(step)] = {
                name: _ratio(name, *sums) if sums[1] else None
                for name, sums in sums_by_name.items()
            }
        if not self._naive:
            return {"by_step": by_step}
        return {"by_step": by_step, "season": self._season, "seasonal_naive": self._naive.report()}


def _ratio(metric: str, numerator: float, denominator: float) -> float:
    """Return a score from the sums of its terms. NaN if no example counts for it."""
    if not denominator:
        return np.nan
    return float(numerator / denominator) ** (0.5 if metric == "rmse" else 1)
