"""From the rows that a job has read to the plan of its split.

The user's validation and test rows may repeat training rows, as when a test file was drawn from the
training file. Those rows are then withheld: not trained on. Rows are compared by their
fingerprints, which are hashes of their features and labels.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from input_pipeline.dataset.dataset import Dataset
from input_pipeline.labels.reader import unseen_labels, with_known_labels
from input_pipeline.learned_rows import LearnedRows, MatchCounts
from input_pipeline.rows import Rows
from input_pipeline.splits.copies import find_repeats
from input_pipeline.splits.plan import SplitPlan, SplitRules
from utils.arrays import Array
from utils.errors import InputError
from utils.log import notice

# Held-out rows that repeat a greater share of the training rows are simply the same table.
_MOST_WITHHELD = 0.8


def plan_split(dataset: Dataset, rules: SplitRules) -> SplitPlan:
    """Plan which of the rows in memory train, and which validate.

    This also updates the `dataset`: its count of withheld rows, its validation rows with new
    classes, and `learned`, the fingerprints of the rows that the model will have trained on.
    """
    # `offered` counts all the validation rows that were read, of which memory may hold a sample.
    rows, offered = dataset.training.rows(), dataset.validation.offered
    validation = dataset.validation.rows() if offered else None
    withheld = np.empty(0, np.uint64)
    if rows.fingerprints is not None and (offered or dataset.test_rows):
        sketch = dataset.learned.sketch(has_copies=find_repeats(rows).originals is not None)
        withheld = _repeated_in_training(sketch, dataset.test)
        if np.isin(rows.fingerprints, withheld).mean() > _MOST_WITHHELD:
            raise InputError(
                "the test rows repeat nearly all the training rows, so their scores would say "
                "nothing of new rows. Give other test rows, or none."
            )
        if validation is not None and not dataset.by_time:
            of_both = np.union1d(withheld, _repeated_in_training(sketch, [validation]))
            if np.isin(rows.fingerprints, of_both).mean() <= _MOST_WITHHELD:
                withheld = of_both
            else:
                notice("the validation rows are the training rows, so some are set aside instead.")
                validation = None
        rows = _withhold(rows, withheld, dataset)
    if validation is None:
        searches_sample = rules.cross_validates and dataset.every_row is not None
        plan = SplitPlan.of(rows, replace(rules, sampled=searches_sample), dataset.never_validating)
        return replace(plan, withheld=withheld)
    if len(validation) < offered:
        notice(f"validating on {len(validation):,} of {offered:,} rows, as many as fit.")
    if unseen_labels(validation.labels, dataset.target).any():
        dataset.validation_with_new_classes = validation
        validation = with_known_labels(validation, dataset.target)
    plan = SplitPlan.given(rows, validation, rules, by_time=dataset.by_time)
    if plan.refits and validation.fingerprints is not None:
        dataset.learned.add(validation.fingerprints)
    return replace(plan, withheld=withheld)


def _repeated_in_training(sketch: LearnedRows, blocks: Iterable[Rows]) -> Array:
    """Return the fingerprints of all the held-out rows in `blocks`, if they overlap with training.

    They overlap if far more of them match the `sketch`, a Bloom filter of the training rows, than
    is natural for the table. Otherwise the result is empty. `blocks` is iterated twice.
    """
    matches = sum((sketch.matches(_fingerprints(rows)) for rows in blocks), MatchCounts())
    if sketch.learned_share(matches) is None:
        return np.empty(0, np.uint64)
    return np.unique(np.concatenate([_fingerprints(rows) for rows in blocks]))


def _withhold(rows: Rows, withheld: Array, dataset: Dataset) -> Rows:
    """Drop the training rows with these fingerprints, here and from the sketch of learned rows."""
    repeats = np.isin(_fingerprints(rows), withheld)
    if not repeats.any():
        return rows
    notice(
        f"{repeats.mean():.0%} of the training rows are also validation or test rows, so they are "
        "not learned."
    )
    dataset.learned.remove(withheld)
    dataset.withheld_rows = int(repeats.sum())
    return rows.take(np.flatnonzero(~repeats))


def _fingerprints(rows: Rows) -> Array:
    """Return the fingerprints of rows that are known to have them."""
    assert rows.fingerprints is not None
    return rows.fingerprints
