"""Fitting the anomaly detectors together, and putting their scores on one scale.

A detector scores the rows that it has seen a little lower than new ones. So its scale comes from
cross-validation: each fold's detectors score the rows that the fold held out.
"""

from dataclasses import dataclass, replace

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.splits.folds import Fold
from models.learners.detectors.detectors import fitted_detectors
from models.learners.detectors.points import fitted_points
from models.learners.fold_data import FoldData
from models.learners.plain_features import feature_matrix
from models.nodes.anomalies import AnomalyScore, Surprise, mean_surprise
from utils.arrays import Array

# The detectors learn from a sample, which bounds their time on any table.
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 2_000_000, 2000
_FEWEST_ROWS_BEYOND = 5  # A surprise is measured only as far as so many rows score higher.
# Quantiles that differ only by rounding would make a step, on which the back ends disagree.
_SHORTEST_PIECE = 0.01


@dataclass(frozen=True)
class FittedAnomalies:
    """An anomaly `model`, with the scores that its threshold is chosen by.

    Attributes:
        held_out: The validation rows' scores, from detectors that had not seen them.
        training: The model's own scores for the rows that it was fitted to.
    """

    model: AnomalyScore
    held_out: Array
    training: Array


def fit_anomalies(data: FoldData, time_column: str | None) -> FittedAnomalies:
    """Cross-validate the detectors on the data's folds, and then fit them to all training rows."""

    def fit(fold: Fold) -> tuple[AnomalyScore, list[Array]]:
        """Return a fold's model, still without its scales, and its validation rows' raw scores."""
        values = data.values.take(_sample(data, fold.train))
        node = fitted_points(data.schema, values, time_column)
        detectors = fitted_detectors(feature_matrix(node, values), data.seed)
        points = feature_matrix(node, data.values.take(fold.validation))
        return AnomalyScore(node, detectors, []), [x(ARRAYS, points) for x in detectors]

    by_fold = [fit(fold)[1] for fold in data.folds]
    held_out = [np.concatenate(scores) for scores in zip(*by_fold, strict=True)]
    surprises = [_surprise(scores) for scores in held_out]
    # The final fit scores a sample of its own training rows, in place of validation rows.
    rows = (data.plan.for_refit() if data.plan.refits else data.plan).training
    model, training = fit(Fold(rows, _sample(data, rows)))
    return FittedAnomalies(
        replace(model, surprises=surprises),
        mean_surprise(ARRAYS, surprises, held_out),
        mean_surprise(ARRAYS, surprises, training),
    )


def _sample(data: FoldData, rows: Array) -> Array:
    """Draw as many of these positions as the detectors learn from."""
    most = np.clip(_MOST_CELLS // len(data.schema.features()), _FEWEST_ROWS, _MOST_ROWS)
    return np.random.default_rng(data.seed).permutation(rows)[:most]


def _surprise(scores: Array) -> Surprise:
    """Fit a piecewise linear map from a raw score to its surprise.

    It bends at the scores that a half, a quarter, an eighth ... of the rows exceed. Beyond the last
    of those, it goes on with its mean slope, so that the strangest rows still differ.
    """
    halvings = np.arange(max(1, int(np.log2(len(scores) / _FEWEST_ROWS_BEYOND))) + 1)
    quantiles = np.quantile(scores.astype(np.float64), 1 - 0.5**halvings)
    is_new = np.r_[True, np.diff(quantiles) > _SHORTEST_PIECE]
    starts, surprises = quantiles[is_new], halvings[is_new] * np.log(2)
    last_slope = surprises[-1] / (starts[-1] - starts[0]) if len(starts) > 1 else 1.0
    slopes = np.r_[np.diff(surprises) / np.diff(starts), last_slope]
    widths = np.r_[np.diff(starts), np.inf]
    return Surprise(*(array.astype(np.float32) for array in (starts, widths, slopes)))
