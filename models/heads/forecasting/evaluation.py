"""A forecast's scores, in all and for each step. Absolute errors are those of the median."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from input_pipeline.framings.forecasts.backtests import Backtest, BacktestExamples
from input_pipeline.rows import Rows
from models.heads.evaluation import Evaluation, Report
from utils.arrays import Array, Arrays
from utils.metrics import Scored, pinball, score
from utils.own_metric import OwnMetric

_STEP_FACTS = ("medians", "steps", "scales", "naive_forecasts", "naive_deviations")


def backtest_of(rows: Rows) -> Backtest:
    assert isinstance(rows.values, BacktestExamples)
    return rows.values.backtest


def scored_steps(levels: Sequence[float], answers: Arrays) -> Scored:
    """Score `answers` that also hold a backtest's `facts`, and perhaps its `naive_facts`."""
    return Scored(
        answers["labels"],
        answers["predictions"],
        quantiles=dict(zip(levels, answers["quantiles"].T, strict=True)),
        about={name: answers[name] for name in _STEP_FACTS if name in answers},
    )


def naive_answers(facts: Arrays, levels: Sequence[float], never_negative: bool) -> Arrays:
    """Return the seasonal naive forecast with normal quantiles, from a backtest's `naive_facts`."""
    centres = facts["naive_forecasts"]
    quantiles = centres[:, None] + np.outer(facts["naive_deviations"], ndtri(levels))
    quantiles = quantiles.clip(0) if never_negative else quantiles
    return {"predictions": centres, "medians": centres, "quantiles": quantiles}


def terms_of(scored: Scored) -> dict[str, tuple[Array, Array]]:
    """What each row adds above and below the line of each score. `rmse` is still squared.

    A series that never changed has no scale, and so no part in the scaled scores.
    """
    labels, scales, quantiles = scored.labels, scored.about["scales"], scored.quantiles
    errors, ones = np.abs(labels - scored.about["medians"]), np.ones(len(labels))
    losses = 2 * np.mean([pinball(labels - x, level) for level, x in quantiles.items()], axis=0)
    terms = {
        "quantile_loss": (np.nan_to_num(losses / scales), ones * (scales > 0)),
        "mase": (np.nan_to_num(errors / scales), ones * (scales > 0)),
        "wape": (errors, np.abs(labels)),
        "mae": (errors, ones),
        "rmse": ((labels - scored.estimates) ** 2, ones),
    }
    inside = (quantiles[min(quantiles)] <= labels) & (labels <= quantiles[max(quantiles)])
    return terms | {"coverage": (ones * inside, ones)} if len(quantiles) > 1 else terms


def step_score(metric: str, scored: Scored) -> float:
    if isinstance(metric, OwnMetric):
        return score(metric, scored)
    above, below = terms_of(scored)[metric]
    return _ratio(metric, above.sum(), below.sum())


class ForecastEvaluation(Evaluation):
    """Where steps come with their naive forecasts, the report also has the scores of those."""

    def __init__(self, season: int, never_negative: bool) -> None:
        super().__init__()
        self._season, self._never_negative = season, never_negative
        self._naive: ForecastEvaluation | None = None
        self._by_step = defaultdict[int, dict[str, Array]](lambda: defaultdict(lambda: np.zeros(2)))

    def accumulate(self, scored: Scored, weight: float, points: Array | None) -> None:
        steps = scored.about["steps"]
        if "naive_forecasts" in scored.about:
            levels = list(scored.quantiles)
            facts = {"labels": scored.labels, "steps": steps, "scales": scored.about["scales"]}
            answers = naive_answers(scored.about, levels, self._never_negative)
            self._naive = self._naive or ForecastEvaluation(self._season, self._never_negative)
            self._naive.add(scored_steps(levels, facts | answers))
        present = np.unique(steps).tolist()
        for name, terms in terms_of(scored).items():
            sums = np.stack([np.bincount(steps, each) for each in terms], axis=1)
            self.sums[name] += sums.sum(axis=0)
            for step in present:
                self._by_step[step][name] += sums[step]

    def scores(self) -> dict[str, float]:
        return {name: _ratio(name, *sums) for name, sums in self.sums.items()}

    def details(self) -> Report:
        by_step = {
            str(step): {x: _ratio(x, *sums) if sums[1] else None for x, sums in own.items()}
            for step, own in sorted(self._by_step.items())
        }
        if not self._naive:
            return {"by_step": by_step}
        return {"by_step": by_step, "season": self._season, "seasonal_naive": self._naive.report()}


def _ratio(metric: str, above: float, below: float) -> float:
    return float(above / below) ** (0.5 if metric == "rmse" else 1) if below else np.nan
