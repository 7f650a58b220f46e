"""A job's tables, and the training, validation and test rows that are read from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from input_pipeline.digest import Digest
from input_pipeline.label_reader import with_known_labels
from input_pipeline.labels import Target
from input_pipeline.learned_rows import RowCounter
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.paths import identity
from input_pipeline.reading.table import Data as Source
from input_pipeline.reading.table import Table
from input_pipeline.row_reader import RowReader
from input_pipeline.rows import GAP, TEST, TRAIN, VALIDATION, Rows
from input_pipeline.sampling import Sample
from input_pipeline.schema import Schema
from trainer.job import own_files
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.capacity import Capacity
from trainer.loading.class_counts import ClassCounts
from trainer.loading.held_out import Overlaps, paths_in
from trainer.loading.spool import ShuffledRows, Spool
from utils.errors import InputError


@dataclass(frozen=True)
class Tables:
    training: Table
    validation: Table | None
    test: Table | None

    @classmethod
    def open(
        cls, options: TrainOptions, source: Source, eval_source: Source | None, overlaps: Overlaps
    ) -> Self:
        """Open each table without the `overlaps`, and without what the job has written in it."""
        written = _written_by_job(options)

        def opened(source: Source, flag: str, expected: Expected) -> Table:
            for path in paths_in(source) if written else ():
                if identity(path) in map(identity, written):
                    raise InputError(
                        f"{path} is a file that the job in {options.job_dir} writes anew. Choose "
                        "another --job-dir, or name a copy of it."
                    )
            return Table(source, options, expected, without=overlaps.left_out[flag] + written)

        table = opened(source, "train_csv_path", Expected.named_in(options))
        features = [name for name in table.names if name not in table.expected.names]
        alike = replace(
            table.expected, names=table.names, headerless=table.headerless, features=features
        )
        validation = test = None
        if eval_source is not None and not overlaps.validates_on_training_rows:
            validation = opened(eval_source, "eval_csv_path", alike)
        if options.test_csv_path:
            test = opened(options.test_csv_path, "test_csv_path", alike)
        return cls(table, validation, test)

    def require_unchanged(self) -> None:
        for table in filter(None, (self.training, self.validation, self.test)):
            table.require_unchanged()


def _written_by_job(options: TrainOptions) -> list[str]:
    """The files of earlier runs, which matter if the job folder lies in a folder of data."""
    folder = JobFolder(options)
    return own_files.of_job(folder.path, folder.exports) if folder.path else []


class Splits:
    """Collects as many rows as fit. `counts` are those of each target's classes.

    `by_time` says that the validation rows are the newest, by our choice. A search that holds only
    a sample keeps `every_row` for training on disk.
    """

    def __init__(self, schema: Schema, target: Target, capacity: Capacity, seed: int) -> None:
        self.schema, self.target, self.capacity = schema, target, capacity
        self.training = Sample(capacity.rows, seed, classes=bool(target.classes))
        self.validation = Sample(capacity.rows // 3, seed, classes=False)
        self.digest, self.test_digest = Digest(schema, target), Digest(schema, target)
        self.counts = [ClassCounts(part) for part in target.by_prefix.values()]
        self.test_rows, self.by_time = 0, False
        self.test: Iterable[Rows] = ()
        self.every_row: ShuffledRows | None = None
        self.learned, self.withheld_rows = RowCounter(), 0
        self.validation_with_new_classes: Rows | None = None
        self._seed = seed

    def add(self, rows: Rows) -> None:
        """Take rows of the training table, which may be marked for validation or the test."""
        training = rows.marked(TRAIN, GAP)
        self.training.add(training)
        if training.fingerprints is not None:
            self.learned.add(training.fingerprints)
        for counts, labels in zip(self.counts, np.atleast_2d(training.labels.T), strict=True):
            counts.add(labels, training.weights)
        if rows.marks is not None:
            self.validation.add(rows.marked(VALIDATION))
            self.test_rows += int(np.sum(rows.marks == TEST))

    def require_one_test(self, tables: Tables) -> None:
        if self.test_rows and tables.test:
            raise InputError("--split_column marks test rows, so leave --test_csv_path out.")

    def read(self, options: TrainOptions, tables: Tables) -> None:
        """Take every table's rows. All the test rows are kept, however many they are."""
        self.test = test = Spool()
        spools = options.searches and self.schema.rows > self.capacity.rows
        every_row = ShuffledRows(self.capacity.rows, self._seed)
        guided = RowReader(self.schema, self.target, options)
        plain = RowReader(self.schema, self.target, for_scoring=True)
        for rows in guided.blocks(tables.training):
            self.digest.add(with_known_labels(rows, self.target))
            self.add(rows)
            test.add(rows.marked(TEST))
            if spools:
                every_row.add(rows.marked(TRAIN))
        if spools and self.training.offered > self.capacity.rows:
            every_row.finish()
            self.every_row = every_row
        self.require_one_test(tables)
        for rows in plain.blocks(tables.validation) if tables.validation else ():
            self.digest.add(with_known_labels(rows, self.target))
            self.validation.add(rows)
        for rows in plain.blocks(tables.test) if tables.test else ():
            self.test_digest.add(rows)
            self.test_rows += len(rows)
            test.add(rows)
