"""From the user's tables to a schema and to training and validation rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from input_pipeline.digest import Digest
from input_pipeline.labels import Target, settle_target
from input_pipeline.leaks import leaking_columns
from input_pipeline.options import Kind
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from input_pipeline.row_reader import RowReader
from input_pipeline.rows import TEST, TRAIN, VALIDATION, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits import holdout
from trainer.options import TrainOptions
from utils.errors import InputError
from utils.log import logger, notice
from utils.stopwatch import Stopwatch

_TARGET_KINDS: dict[str | None, Kind] = {"classification": "categorical", "regression": "numeric"}


@dataclass(frozen=True)
class Data:
    """`validation` is None unless the user chose it. `digest` identifies all rows but the test."""

    table: Table
    schema: Schema
    target: Target
    rows: Rows
    validation: Rows | None
    test: Rows | Table | None
    test_rows: int
    digest: str

    def split(self, seed: int) -> tuple[Rows, Rows]:
        """Training rows, and validation rows."""
        if self.validation is not None:
            return self.rows, self.validation
        fold = holdout(self.rows, stratify=self.target.task == "classification", seed=seed)
        return self.rows.take(fold.train), self.rows.take(fold.validation)

    def test_blocks(self) -> Iterator[Rows]:
        if isinstance(self.test, Table):
            yield from RowReader(self.schema, self.target).blocks(self.test, quiet=True)
        elif self.test is not None:
            yield self.test


def load_data(options: TrainOptions, source: Any, eval_source: Any, clock: Stopwatch) -> Data:
    """Reads every table once before training starts, so that a fault in any costs no training."""
    with clock.stage("profile"):
        table = Table(source, options)
        usual = table.names if table.headerless else ()
        validation_table, test_table = (
            None if other is None else Table(other, options, usual_names=usual)
            for other in (eval_source, options.test_csv_path or None)
        )
        schema, target = _settle(table, options)
        target = target.model_copy(update={"dtype": _label_dtype(source, options, target)})
    with clock.stage("read"):
        rows = RowReader(schema, target, options).load(table)
        validation, marked, test_rows = None, None, 0
        if validation_table:
            validation = RowReader(schema, target).load(validation_table)
        if test_table:
            test_rows = sum(map(len, RowReader(schema, target).blocks(test_table)))
        digest = Digest(schema, target).add(rows).add(validation).text()
        if rows.parts is not None:
            rows, validation, marked = _by_split_column(rows, options)
        _warn_of_leaks(schema, target, rows)
        test_rows += len(marked or ())
        return Data(
            table, schema, target, rows, validation, test_table or marked, test_rows, digest
        )


def _warn_of_leaks(schema: Schema, target: Target, rows: Rows) -> None:
    if target.task != "clustering":
        for name in leaking_columns(schema, rows, classifies=bool(target.classes)):
            notice(
                f"the column {name!r} alone predicts the target almost perfectly. If it is not "
                "known when a prediction is needed, leave it out with --to_drop."
            )


def _settle(table: Table, options: TrainOptions) -> tuple[Schema, Target]:
    if options.task == "clustering" and options.target_var:
        notice(f"clustering has no target, so {options.target_var!r} is left out.")
        dropped = (*options.to_drop, options.target_var)
        options = options.model_copy(update={"target_var": None, "to_drop": dropped})
    found = profile(table, options, options, _TARGET_KINDS.get(options.task))
    for message in found.notices:
        notice(message)
    schema = found.schema
    target = settle_target(schema, options.condition, options.n_classes)
    if options.task is None:
        notice(f"the task is {target.task}, judging by the target. --task_type changes that.")
    if not schema.features():
        raise InputError(
            f"{table.name} has no column to learn from. Check --to_drop, or give a column that "
            "was left out a kind with --data_type."
        )
    if options.metric in ("auc", "average_precision") and len(target.classes) > 2:
        raise InputError(f"--metric {options.metric} needs two classes. Pass --condition.")
    if options.metric == "rmsle" and schema.named(str(options.target_var)).quantiles[0] < 0:
        raise InputError("--metric rmsle needs a target that is never negative. Use rmse.")
    logger.info(f"read {schema.rows:,} rows, with {len(schema.features())} columns to learn from")
    return schema, target


def _label_dtype(source: Any, options: TrainOptions, target: Target) -> str | None:
    dtype = getattr(source, "dtypes", {}).get(options.target_var)
    if dtype is None or target.merged or not target.classes:
        return None
    kind = (
        getattr(dtype, "categories", np.empty(0)).dtype.kind if dtype == "category" else dtype.kind
    )
    return {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}.get(kind)


def _by_split_column(rows: Rows, options: TrainOptions) -> tuple[Rows, Rows | None, Rows | None]:
    train, validation, test = (
        rows.take(np.flatnonzero(rows.parts == part)) for part in (TRAIN, VALIDATION, TEST)
    )
    if not train:
        raise InputError(f"no labelled row has 'train' in the column {options.split_column!r}.")
    if test and options.test_csv_path:
        raise InputError("--split_column marks test rows, so leave --test_csv_path out.")
    return train, validation or None, test or None
