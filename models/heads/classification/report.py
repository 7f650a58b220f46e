"""What the reports show of a classifier: curves, a table of thresholds, the confusion matrix.

A `Scored` holds rows' true class ids (`labels`), their `[rows, classes]` probabilities
(`estimates`) and the chosen class ids (`decisions`). Of two classes, the positive one has the id 1.
"""

from typing import Any

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.classification.thresholds import Thresholds
from models.heads.evaluation import Report
from models.heads.report_section import ReportSection
from utils import charts
from utils.arrays import Array
from utils.metrics import Scored

_MOST_CLASSES = 30  # Of more, the curves and the confusion matrix show only the commonest.
_POINTS_PER_CURVE = 150  # Bounds the size of the page.
# The table of thresholds has a row for flagging each of these shares of the rows as positive.
_FLAGGED_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)
_CALIBRATION_BINS = 10
_FEWEST_ROWS_PER_BIN = 5  # A share of fewer rows is mostly noise.
_ROC_CAPTION = (
    "As the threshold falls, the model finds more positive rows (up) and raises more false alarms "
    "(right). The nearer the curve comes to the top left, the better. The dashed line is guessing."
)
_PRECISION_CAPTION = (
    "The more of the positive rows you want to find (right), the fewer of the flagged ones are "
    "positive (down). A good model's curve stays high for long."
)


class ClassSection(ReportSection):
    """The reports' section for a target of classes."""

    segment_metric = "log_loss"

    def __init__(self, target: Target) -> None:
        self._classes = target.classes
        self._threshold = target.threshold

    def charts(self, scored: Scored) -> list[charts.Chart]:
        roc, precision = [], []
        curved = self._classes_with_curves(scored)
        for class_id in curved:
            false_positive_rates, recalls, precisions = _curve_points(scored, class_id)
            roc.append((false_positive_rates, recalls))
            precision.append((recalls[1:], precisions[1:]))
        note = "" if len(self._classes) == 2 else " Each line takes one class as the positive one."
        roc_caption, precision_caption = _ROC_CAPTION + note, _PRECISION_CAPTION + note
        roc_axes, precision_axes = ("false positive rate", "recall"), ("recall", "precision")
        has_legend = len(self._classes) > 2 and len(curved) <= len(charts.COLOURS)
        legend = [self._classes[i] for i in curved] if has_legend else []
        style: dict[str, Any] = {"unit": True, "legend": legend}
        return [
            charts.lines("ROC", roc_caption, *roc_axes, roc, diagonal=True, **style),
            charts.lines(
                "Precision and recall", precision_caption, *precision_axes, precision, **style
            ),
            _calibration_chart(scored),
        ]

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        """Return the charts, the table of thresholds and the confusion matrix.

        A row of the matrix is a true class's name, its count for each predicted class that is
        shown, and its number of rows in all.
        """
        assert scored.decisions is not None
        classes, threshold = self._classes, self._threshold
        shown, curved = self._commonest_classes(scored), self._classes_with_curves(scored)
        confusion = []
        for class_id in shown:
            row = np.bincount(scored.decisions[scored.labels == class_id], minlength=len(classes))
            confusion.append((classes[class_id], row[shown].tolist(), int(row.sum())))
        return {
            "charts": self.charts(scored),
            "thresholds": _threshold_table(scored, threshold) if threshold and curved else [],
            "confusion": confusion,
        }

    def _commonest_classes(self, scored: Scored) -> list[int]:
        """Return the ids of the classes to show, in rising order."""
        counts = np.bincount(scored.labels, minlength=len(self._classes))[: len(self._classes)]
        return np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES]).tolist()

    def _classes_with_curves(self, scored: Scored) -> list[int]:
        """Return the ids of the classes to draw. A curve needs rows in its class and outside it."""
        ids = [1] if len(self._classes) == 2 else self._commonest_classes(scored)
        return [i for i in ids if 0 < np.sum(scored.labels == i) < len(scored.labels)]


def _curve_points(scored: Scored, class_id: int) -> tuple[Array, Array, Array]:
    """Return one class's false positive rate, recall and precision, as its threshold falls."""
    table = Thresholds.of(scored.labels == class_id, scored.estimates[:, class_id], scored.weights)
    false_rate = table.false_positives / table.false_positives[-1]
    # The sum of the two rates rises from 0 to 2 along the ROC curve.
    evenly_along_roc = np.linspace(0, 2, _POINTS_PER_CURVE)
    kept = np.unique(np.searchsorted(table.recall + false_rate, evenly_along_roc))
    return false_rate[kept], table.recall[kept], table.precision[kept]


def _threshold_table(scored: Scored, exported: float) -> list[Report]:
    """Return a row for the `exported` threshold, and for those that flag round shares of rows."""
    table = Thresholds.of(scored.labels == 1, scored.estimates[:, 1], scored.weights)
    # The thresholds to show, by their index in the table.
    levels = {int(i): table.levels[i] for i in np.searchsorted(table.flagged, _FLAGGED_SHARES)}
    levels[int(np.searchsorted(table.rows, np.sum(scored.decisions == 1)))] = exported
    return [
        {
            "threshold": float(threshold),
            "flagged": float(table.flagged[index]),
            "precision": float(table.precision[index]),
            "recall": float(table.recall[index]),
            "lift": float(table.precision[index] / table.precision[-1]),
            "is_exported": threshold == exported,
        }
        for index, threshold in sorted(levels.items())
    ]


def _calibration_chart(scored: Scored) -> charts.Chart:
    """Draw a reliability diagram: how often the probabilities in each bin came true."""
    probabilities, came_true = scored.estimates[:, 1], scored.labels == 1
    caption = (
        "Near the dashed line, probabilities come true as often as they say: of the rows that get "
        "0.8, about 80%. Below it, they are too high."
    )
    if scored.estimates.shape[1] > 2:
        probabilities = scored.estimates.max(1)
        came_true = scored.estimates.argmax(1) == scored.labels
        caption = f"{caption} This is for each row's likeliest class."
    bins = np.minimum((_CALIBRATION_BINS * probabilities).astype(int), _CALIBRATION_BINS - 1)
    counts = np.bincount(bins)
    filled = counts >= min(_FEWEST_ROWS_PER_BIN, counts.max())

    def bin_sums(values: Array | float) -> Array:
        return np.bincount(bins, scored.row_weights * values)[filled]

    curve = bin_sums(probabilities) / bin_sums(1), bin_sums(came_true) / bin_sums(1)
    style = {"unit": True, "diagonal": True, "marker": "o"}
    return charts.lines("Calibration", caption, "probability", "share true", [curve], **style)
