"""From the user's tables to a schema and to training and validation rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from input_pipeline.digest import Digest
from input_pipeline.labels import Target
from input_pipeline.leaks import leaking_columns
from input_pipeline.reading.table import Table
from input_pipeline.row_reader import RowReader
from input_pipeline.rows import TEST, TRAIN, VALIDATION, Rows
from input_pipeline.sampling import Sample
from input_pipeline.schema import Schema
from input_pipeline.splits import holdout
from trainer.capacity import Capacity, capacity_for
from trainer.options import TrainOptions
from trainer.settling import settle
from utils.errors import InputError
from utils.log import notice
from utils.stopwatch import Stopwatch


@dataclass(frozen=True)
class Data:
    """`rows` are as many of the `training_rows` as fit. `validation` is None unless the user
    chose it. `digest` identifies all rows but those of test files.
    """

    options: TrainOptions
    table: Table
    test_table: Table | None
    schema: Schema
    target: Target
    capacity: Capacity
    rows: Rows
    validation: Rows | None
    training_rows: int
    test_rows: int
    digest: str
    test_digest: str

    def split(self) -> tuple[Rows, Rows]:
        """Training rows, and validation rows."""
        if self.validation is not None:
            return self.rows, self.validation
        fold = holdout(self.rows, stratify=bool(self.target.classes), seed=self.options.seed)
        return self.rows.take(fold.train), self.rows.take(fold.validation)

    def test_blocks(self) -> Iterator[Rows]:
        if self.test_table:
            return RowReader(self.schema, self.target).blocks(self.test_table, quiet=True)
        blocks = RowReader(self.schema, self.target, self.options).blocks(self.table, quiet=True)
        return (rows.marked(TEST) for rows in blocks)


def load_data(
    options: TrainOptions,
    source: Any,
    eval_source: Any,
    clock: Stopwatch,
    capacity: Capacity | None = None,
) -> Data:
    """Reads every table once before training starts, so that a fault in any costs no training.

    A job that goes on passes its earlier `capacity`, and so gets the same rows.
    """
    with clock.stage("profile"):
        table = Table(source, options)
        usual = table.names if table.headerless else ()
        validation_table, test_table = (
            None if other is None else Table(other, options, usual_names=usual)
            for other in (eval_source, options.test_csv_path or None)
        )
        schema, target = settle(table, options, getattr(source, "dtypes", {}))
        capacity = _kept(capacity, capacity_for(options, schema, target), options, schema)
    with clock.stage("read"):
        digest, test_digest, test_rows = Digest(schema, target), Digest(schema, target), 0
        training = Sample(capacity.rows, options.seed, classes=bool(target.classes))
        validating = Sample(capacity.rows // 3, options.seed, classes=False)
        for rows in RowReader(schema, target, options).blocks(table):
            digest.add(rows)
            training.add(rows.marked(TRAIN))
            if rows.parts is not None:
                validating.add(rows.marked(VALIDATION))
                test_rows += int(np.sum(rows.parts == TEST))
        if test_rows and test_table:
            raise InputError("--split_column marks test rows, so leave --test_csv_path out.")
        for rows in RowReader(schema, target).blocks(validation_table) if validation_table else ():
            digest.add(rows)
            validating.add(rows)
        for rows in RowReader(schema, target).blocks(test_table) if test_table else ():
            test_digest.add(rows)
            test_rows += len(rows)
        kept, validation = training.rows(), validating.rows()
    if kept is None:
        raise InputError(f"no labelled row has 'train' in the column {options.split_column!r}.")
    if validation:
        _check_validation(options, validation, validating.offered)
    _warn_of_leaks(schema, target, kept)
    return Data(
        options=options,
        table=table,
        test_table=test_table,
        schema=schema,
        target=target,
        capacity=capacity,
        rows=kept,
        validation=validation,
        training_rows=training.offered,
        test_rows=test_rows,
        digest=digest.text(),
        test_digest=test_digest.text(),
    )


def _kept(
    earlier: Capacity | None, now: Capacity, options: TrainOptions, schema: Schema
) -> Capacity:
    if earlier and options.memory_limit and min(earlier.rows, schema.rows) > now.rows:
        raise InputError(
            f"{options.job_dir} holds a job that keeps more rows in memory than these limits "
            "allow. Raise --memory_limit, or pass --overwrite to start afresh."
        )
    return earlier or now


def _check_validation(options: TrainOptions, validation: Rows, offered: int) -> None:
    if options.metric == "rmsle" and validation.labels.min() < 0:
        raise InputError("--metric rmsle needs validation labels that are never negative.")
    if len(validation) < offered:
        notice(f"validating on {len(validation):,} of {offered:,} rows, as many as fit.")
    for flag in ("time_column", "group_column"):
        if getattr(options, flag):
            notice(f"the validation rows are given, so --{flag} does not choose them.")


def _warn_of_leaks(schema: Schema, target: Target, rows: Rows) -> None:
    if target.task != "clustering":
        for name in leaking_columns(schema, rows, classifies=bool(target.classes)):
            notice(
                f"the column {name!r} alone predicts the target almost perfectly. If it is not "
                "known when a prediction is needed, leave it out with --to_drop."
            )
