"""A job's tables, and the training, validation and test examples that are read from them.

An example is what a model learns from: one row, or several rows of a time series. The job's framing
is the object that turns rows into examples.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from input_pipeline.dataset.class_counts import ClassCounts
from input_pipeline.dataset.digest import Digest
from input_pipeline.dataset.sampling import Reservoir
from input_pipeline.dataset.spool import ShuffledRows
from input_pipeline.labels.target import Target
from input_pipeline.learned_rows import RowCounter
from input_pipeline.reading.table import Table
from input_pipeline.rows import GAP, TEST, TRAIN, VALIDATION, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitRules
from utils.arrays import Array
from utils.errors import InputError

UNLIMITED_ROWS = 2**62
_TRAINING_ROWS_PER_VALIDATION_ROW = 3  # In memory, where not all of either fit.


@dataclass(frozen=True)
class Tables:
    """The tables that a job's path flags name."""

    training: Table
    validation: Table | None
    test: Table | None

    def require_unchanged(self) -> None:
        """Refuse to go on if any file has changed since it was opened."""
        for table in filter(None, (self.training, self.validation, self.test)):
            table.require_unchanged()


@dataclass(frozen=True)
class Capacity:
    """How many examples a job may hold in memory.

    Attributes:
        rows: That number.
        lean: Whether the model search does without generated features, such as crosses of columns,
            so that several times as many examples fit. That is for examples of several rows, which
            cannot be streamed from disk.
    """

    rows: int
    lean: bool = False


class Dataset:
    """Collects a job's examples as its framing reads them.

    Attributes:
        schema: The columns' kinds, formats and statistics, as the training rows decided them.
        target: What is predicted.
        capacity: How many examples may stay in memory.
        training: A sample of the training examples, which is all of them if they fit.
        validation: The same for the validation examples, if any are set apart already.
        by_time: Whether the framing has set those apart, as the newest.
        test: Every test example. There are `test_rows` of them.
        every_row: All training examples on disk, if memory holds only a sample.
        digest: A hash of the training and validation rows. `test_digest` is that of the test rows.
        counts: The classes' counts, for each target.
        learned: Counts the training rows' fingerprints, which are hashes. The export keeps a sketch
            of them, to recognise training rows when it scores a table.
        withheld_rows: How many training examples were dropped, since held-out rows repeat them.
        never_validating: The table's positions of any rows whose labels have chosen its columns,
            or which the weights of a warm start have learned.
        validation_with_new_classes: All validation examples, if some are of a class that training
            lacks. No learner can take those, so the split's plan leaves them out.
    """

    def __init__(
        self, schema: Schema, target: Target, capacity: Capacity, rules: SplitRules
    ) -> None:
        self.schema, self.target, self.capacity = schema, target, capacity
        self.training = Reservoir(capacity.rows, rules.split_seed, classes=bool(target.classes))
        self.validation = Reservoir(capacity.rows, rules.split_seed, classes=False)
        self.hold_at_most(capacity.rows)
        self.by_time = False
        self.test: Iterable[Rows] = ()
        self.test_rows = 0
        self.every_row: ShuffledRows | None = None
        self.digest, self.test_digest = Digest(schema, target), Digest(schema, target)
        self.counts = [ClassCounts(part) for part in target.by_prefix.values()]
        self.learned = RowCounter()
        self.withheld_rows = 0
        self.never_validating: Array | None = None
        self.validation_with_new_classes: Rows | None = None

    def hold_at_most(self, rows: int) -> None:
        """Set how many training examples stay in memory, and so how many validation examples."""
        self.training.capacity = rows
        self.validation.capacity = rows // _TRAINING_ROWS_PER_VALIDATION_ROW

    def add(self, rows: Rows) -> None:
        """Take rows of the training table, which may be marked for validation or the test."""
        # `GAP` rows lie in time between training and validation. Only a final refit learns them.
        training = rows.marked(TRAIN, GAP)
        self.training.add(training)
        if training.fingerprints is not None:
            self.learned.add(training.fingerprints)
        # Each target has a column of labels. A duration has a second one, for its event.
        for counts, labels in zip(self.counts, np.atleast_2d(training.labels.T), strict=False):
            counts.add(labels, training.weights)
        if rows.marks is not None:
            self.validation.add(rows.marked(VALIDATION))
            self.test_rows += int(np.sum(rows.marks == TEST))

    def must_train_with(self, positions: Array) -> Array:
        """Return `never_validating` together with these further positions of the table."""
        if self.never_validating is None:
            return positions
        return np.union1d(self.never_validating, positions)

    def require_one_test(self, tables: Tables) -> None:
        """Refuse a test table, if the training table has marked test rows already."""
        if self.test_rows and tables.test:
            raise InputError("--split_column marks test rows, so leave --test_csv_path out.")
