"""The three ways in which LightGBM is told a loss: by name, by its derivatives, or by query.

The head is the task, which defines the loss and turns labels into the targets of that loss.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from models.heads.base import Supervised
from models.learners.contract import Settings
from models.learners.fold_data import FoldData
from utils.arrays import Array

MOST_ROWS_PER_QUERY = 10_000  # LightGBM refuses more.
_LARGEST_EXPONENT = 30  # Relevances that go higher are scaled down to this, so gains stay finite.
_MOST_GRADES = 256


@dataclass(frozen=True)
class Objective:
    """What LightGBM needs to learn a loss on some rows.

    Attributes:
        rows: The rows' positions, in the order in which LightGBM must get them.
        labelling: The arguments of its `Dataset` that describe their labels.
        settings: Further parameters of its `Booster`.
        derivatives: Its `fobj`, if it does not know the loss itself.
    """

    rows: Array
    labelling: dict[str, Any]
    settings: Settings = field(default_factory=dict)
    derivatives: Callable[[Array, Any], tuple[Array, Array]] | None = None


def objective_of(data: FoldData, head: Supervised, rows: Array, settings: Settings) -> Objective:
    """Return the objective that LightGBM's `settings` name, for the rows at these positions."""
    if settings["objective"] == "none":
        return _by_derivatives(data, head, rows)
    if settings["objective"] == "lambdarank":
        return _by_query(data, rows)
    labelling = {"label": head.targets(data.labels[rows]), "weight": _weights(data, rows)}
    return Objective(rows, labelling)


def _by_derivatives(data: FoldData, head: Supervised, rows: Array) -> Objective:
    """Return the objective of a loss that only the head knows."""
    targets, weights = head.targets(data.labels[rows]), data.loss_weights[rows, None]

    def derivatives(outputs: Array, _: object) -> tuple[Array, Array]:
        outputs = outputs.reshape(len(rows), -1).astype(np.float32)
        gradient, curvatures = head.derivatives(outputs, targets)
        return gradient * weights, curvatures * weights

    return Objective(rows, {"label": np.zeros(len(rows))}, derivatives=derivatives)


def _by_query(data: FoldData, rows: Array) -> Objective:
    """Return LambdaMART's objective (Burges, 2010), which learns the order within each query.

    LightGBM takes a query's rows side by side, and their relevance as whole grades with a gain for
    each. That gain is 2^relevance - 1, as in NDCG.
    """
    queries = data.plan.rows.groups
    assert queries is not None
    rows = rows[np.argsort(queries[rows], kind="stable")]
    relevances = data.labels[rows]
    levels = np.unique(relevances)
    if len(levels) > _MOST_GRADES:
        levels = np.unique(np.quantile(relevances, np.linspace(0, 1, _MOST_GRADES)))
    labelling = {
        "label": np.searchsorted(levels, relevances, "right") - 1,
        "group": np.unique(queries[rows], return_counts=True)[1],
        "weight": _weights(data, rows),
    }
    gains = 2 ** (levels / max(1, levels[-1] / _LARGEST_EXPONENT)) - 1
    return Objective(rows, labelling, {"label_gain": gains.tolist()})


def _weights(data: FoldData, rows: Array) -> Array | None:
    return None if (data.loss_weights == 1).all() else data.loss_weights[rows]
