"""What the report shows of a classifier's validation rows."""

import numpy as np

from models.heads.classification.thresholds import Thresholds
from models.heads.evaluation import Report
from utils import charts
from utils.arrays import Array
from utils.metrics import Scored

_MOST_CLASSES, _CURVE_POINTS = 30, 150
_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)


def results(scored: Scored, classes: list[str], threshold: float | None) -> Report:
    """Beyond `_MOST_CLASSES`, the curves and the confusion show the commonest."""
    assert scored.decisions is not None
    counts = np.bincount(scored.labels, minlength=len(classes))
    shown = np.sort(np.argsort(-counts[: len(classes)], kind="stable")[:_MOST_CLASSES]).tolist()
    curved = [1] if len(classes) == 2 else shown
    curved = [index for index in curved if 0 < counts[index] < counts.sum()]
    ranked = [_ranked(scored, index) for index in curved]
    each = "Of the positive class." if len(classes) == 2 else "Each class against the rest."
    roc = [(false, found) for false, found, _ in ranked]
    precision = [(found[1:], right[1:]) for _, found, right in ranked]
    drawn = [
        charts.lines("ROC", each, "false positive rate", "recall", roc, unit=True, diagonal=True),
        charts.lines("Precision and recall", each, "recall", "precision", precision, unit=True),
        _calibration(scored),
    ]
    confusion = [
        (
            classes[index],
            np.bincount(scored.decisions[scored.labels == index], minlength=len(classes)),
        )
        for index in shown
    ]
    named = len(classes) > 2 and len(curved) <= len(charts.COLOURS)
    return {
        "charts": drawn,
        "thresholds": _threshold_table(scored, threshold) if threshold and curved else [],
        "legend": [classes[index] for index in curved if named],
        "confusion": [(name, row[shown].tolist(), int(row.sum())) for name, row in confusion],
    }


def _ranked(scored: Scored, index: int) -> tuple[Array, Array, Array]:
    """The false positive rate, the recall and the precision, as the threshold falls."""
    every = Thresholds.of(scored.labels == index, scored.estimates[:, index], scored.weights)
    false_rate = every.false_positives / every.false_positives[-1]
    kept = np.searchsorted(every.recall + false_rate, np.linspace(0, 2, _CURVE_POINTS))
    kept = np.unique(kept)
    return false_rate[kept], every.recall[kept], every.precision[kept]


def _threshold_table(scored: Scored, own: float) -> list[Report]:
    """A row for the export's `own` threshold, and for those that flag some round shares."""
    every = Thresholds.of(scored.labels == 1, scored.estimates[:, 1], scored.weights)
    places = {int(place): every.levels[place] for place in np.searchsorted(every.flagged, _SHARES)}
    places[int(np.searchsorted(every.rows, np.sum(scored.decisions == 1)))] = own
    return [
        {
            "threshold": float(threshold),
            "flagged": float(every.flagged[place]),
            "precision": float(every.precision[place]),
            "recall": float(every.recall[place]),
            "lift": float(every.precision[place] / every.precision[-1]),
            "own": threshold == own,
        }
        for place, threshold in sorted(places.items())
    ]


def _calibration(scored: Scored) -> charts.Chart:
    probabilities, happened = scored.estimates[:, 1], scored.labels == 1
    caption = "On the dashed line, probabilities come true as often as they say."
    if scored.estimates.shape[1] > 2:
        probabilities, happened = (
            scored.estimates.max(1),
            scored.estimates.argmax(1) == scored.labels,
        )
        caption = f"Of each row's likeliest class. {caption}"
    weights = np.ones(len(probabilities)) if scored.weights is None else scored.weights
    bins = np.minimum((10 * probabilities).astype(int), 9)
    filled = np.bincount(bins) >= min(5, np.bincount(bins).max())
    totals, *sums = (
        np.bincount(bins, weights * each)[filled] for each in (1, probabilities, happened)
    )
    curve = sums[0] / totals, sums[1] / totals
    style = {"unit": True, "diagonal": True, "marker": "o"}
    return charts.lines("Calibration", caption, "probability", "share true", [curve], **style)
