"""The framing in which each row is one example, so that a table is taken block by block.

A framing decides how a table's rows become a model's examples, and a block is a run of rows that is
read at once. `Framing` documents the methods that have no docstring here.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from input_pipeline.changed_rows import ChangedRows
from input_pipeline.dataset.dataset import Dataset
from input_pipeline.dataset.spool import ShuffledRows, Spool
from input_pipeline.decoding.row_reader import RowReader
from input_pipeline.framings.base import Framing, Result, TrainingSource, column_options
from input_pipeline.labels.reader import with_known_labels
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.quantities.sentinels import Sentinels
from input_pipeline.reading.table import Data
from input_pipeline.requests.reader import RequestReader
from input_pipeline.requests.request import Query, Request
from input_pipeline.rows import TEST, TRAIN, Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import T
from utils.log import notice


class RowFraming(Framing):
    """Makes an example of each row.

    A sentinel is a number such as -999 that stands for a missing value. Learners see it as missing,
    with a further column that marks it.

    An exposure is a column that the target is proportional to. Learners do not see it, and they
    learn each label divided by it.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.example_schema = self.visible_schema
        self._sentinels = None
        if any(column.sentinels for column in schema.features("numeric")):
            self._sentinels = Sentinels(self.visible_schema)
            self.example_schema = self._sentinels.schema

    @staticmethod
    def fit(source: TrainingSource) -> Dataset:
        return read_dataset(source, *source.settle())

    def labelled_examples(self, rows: Rows, table_name: str) -> Rows:
        if not (self.exposure or self._sentinels):
            return rows
        changes = (partial(self._for_learners, ARRAYS),)
        rows = replace(rows, values=ChangedRows(rows.values.whole(), changes))
        return self.exposure.rates(rows) if self.exposure else rows

    def features(self, ops: Ops[T], rows: Values[T]) -> tuple[Values[T], Values[T]]:
        """Return the rows as learners see them, and the same rows unchanged."""
        return self._for_learners(ops, rows), rows

    def map_requests(
        self, data: Data, query: Query, function: Callable[[Request], Result]
    ) -> Iterator[Result]:
        """Apply the function to each block where that is parsed, which may be on a Dask worker."""
        reader = RequestReader(self.schema, data, query)
        is_empty = True
        for result in reader.map(partial(_on_usable_rows, function)):
            is_empty = False
            yield result
        reader.finish(is_empty=is_empty)

    def _for_learners(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        """Hide the exposure, and replace the sentinels."""
        if self.exposure:
            rows = self.exposure.hidden(ops, rows)
        return self._sentinels(ops, rows) if self._sentinels else rows


def _on_usable_rows(function: Callable[[Request], Result], request: Request) -> list[Result]:
    """Apply the function to a block's rows that can be scored. The list is empty if none can."""
    if "usable" in request.facts:
        request = request.take(np.flatnonzero(request.facts["usable"]))
    return [function(request)] if request.instances else []


def read_dataset(source: TrainingSource, schema: Schema, target: Target) -> Dataset:
    """Read each row of a job's tables as one example."""
    with source.clock.stage("read"):
        dataset = Dataset(schema, target, source.capacity(schema, target), source.rules)
        _read_tables(dataset, source)
    for flag in ("time_column", "group_column"):
        if getattr(source.options, flag) and dataset.validation.offered:
            notice(f"the validation rows are given, so --{flag} does not choose them.")
    return dataset


def _read_tables(dataset: Dataset, source: TrainingSource) -> None:
    """Add every table's rows to the dataset. All test rows are kept, however many they are.

    If the training rows do not fit in memory, the dataset holds a sample of them, and `every_row`
    holds them all on disk. The digests let a resumed job tell whether its data has changed.
    """
    schema, target, tables = dataset.schema, dataset.target, source.tables
    dataset.test = test = Spool()
    keeps_every_row = schema.rows > dataset.capacity.rows
    every_row = ShuffledRows(dataset.capacity.rows, source.rules.split_seed)
    for rows in RowReader(schema, target, column_options(source)).blocks(tables.training):
        dataset.digest.add(with_known_labels(rows, target))
        dataset.add(rows)
        test.add(rows.marked(TEST))
        if keeps_every_row:
            every_row.add(rows.marked(TRAIN))
    if keeps_every_row and dataset.training.offered > dataset.capacity.rows:
        every_row.finish()
        dataset.every_row = every_row
    dataset.require_one_test(tables)
    held_out_reader = RowReader(schema, target, for_scoring=True)
    if tables.validation:
        for rows in held_out_reader.blocks(tables.validation):
            dataset.digest.add(with_known_labels(rows, target))
            dataset.validation.add(rows)
    if tables.test:
        for rows in held_out_reader.blocks(tables.test):
            dataset.test_digest.add(rows)
            dataset.test_rows += len(rows)
            test.add(rows)


FRAMING = RowFraming
