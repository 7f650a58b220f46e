"""Settling a job's schema and target, and checking its options against them."""

from typing import Any

from input_pipeline.labels import Target, settle_target
from input_pipeline.options import Kind
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from trainer.options import TrainOptions
from utils.errors import InputError
from utils.log import logger, notice

_TARGET_KINDS: dict[str | None, Kind] = {"classification": "categorical", "regression": "numeric"}
_LABEL_DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}


def settle(table: Table, options: TrainOptions, dtypes: Any) -> tuple[Schema, Target]:
    """`dtypes` are a frame's, by column. Files have none."""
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
    dtype = dtypes.get(options.target_var)
    if dtype is not None and target.classes and not target.merged:
        kind = (dtype.categories.dtype if dtype == "category" else dtype).kind
        target = target.model_copy(update={"dtype": _LABEL_DTYPES.get(kind)})
    return schema, target
