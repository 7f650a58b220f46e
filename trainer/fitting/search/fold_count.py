"""How many of the planned cross-validation folds a search can afford to train."""

import math
import time
from dataclasses import replace

from models.heads.composite import heads_of
from models.learners.boosting import Boosting
from models.learners.contract import TimeBudget
from models.learners.fold_data import FoldData
from models.learners.screening import needs_screening
from models.learners.separately import data_of_parts
from utils.resources import usable_cores

_CANDIDATES = 80  # So many quick runs of boosting should fit in the time limit.
_USUAL_ROUNDS = 200  # The boosting rounds that such a run is assumed to take.
_PROBE_SECONDS = 0.1  # How long boosting is timed for.
# The folds together should validate so many rows, and so many outside the commonest class.
_VALIDATION_ROWS, _RARE_ROWS = 4000, 400
_LARGE = 100_000  # A table of more rows may have to do with one fold.
# Without a time limit, the folds for a table of up to so many rows. 0 asks for the fewest allowed.
_UNTIMED_FOLDS = {20_000: 8.0, _LARGE: 4.0, math.inf: 0.0}


def fold_count(data: FoldData, limit: float) -> int:
    """Return how many folds to train within a `limit` in seconds, which may be infinite.

    The count is a power of two, which shares out well between cores, or all the folds. A table
    whose columns must be screened trains half of the folds: the rows that never validate choose its
    columns.
    """
    planned, rows = len(data.folds), data.plan.rows
    if data.shared(needs_screening):
        return max(1, planned // 2)
    if planned <= 2:
        return planned
    if limit == math.inf:
        count = next(count for most, count in _UNTIMED_FOLDS.items() if len(rows) <= most)
    else:
        affordable = limit / _CANDIDATES / _seconds_per_fold(data)
        count = max(affordable, planned * _VALIDATION_ROWS / len(rows))
    if rows.discrete:
        count = max(count, planned * _RARE_ROWS / max(1, rows.rare_count))
    if count < 1 and len(rows) > _LARGE:
        return 1
    return planned if count >= planned else 2 ** int(math.log2(max(2, count)))


def _seconds_per_fold(data: FoldData) -> float:
    """Estimate what one fold adds to a quick run of boosting, from the pace of its first rounds."""
    probe = replace(data, plan=data.plan.first_folds(max(2, usable_cores())))
    settings = {"learning_rate": 0.04, "num_leaves": 32, "feature_fraction": 0.7, "rounds": 25}
    # A model of several targets has a part for each. Only the first part is timed.
    head, parts = heads_of(data.supervised)[0], data_of_parts(probe)
    training = Boosting(settings).start(parts[0], head, 0)
    training.advance(TimeBudget(0))  # Each fold's first round, which is not timed.
    began = time.monotonic()
    training.advance(TimeBudget(began + _PROBE_SECONDS))
    pace = (time.monotonic() - began) / max(1, sum(training.grown) - len(probe.folds))
    # `pace` is the seconds of one fold's round, and `units` the outputs for each row. The square
    # roots are rough corrections for the numbers of outputs and of parts.
    return pace * _USUAL_ROUNDS / math.sqrt(head.units) * math.sqrt(len(parts))
