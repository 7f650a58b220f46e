"""Settling a job's schema and target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from input_pipeline.label_filter import LabelFilter
from input_pipeline.labels import Target, settle_target
from input_pipeline.options import Kind
from input_pipeline.profile.profiler import Profile, profile
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Column, Schema
from models.heads.registry import TASKS
from trainer.job.folder import Earlier
from trainer.job.options import TrainOptions
from trainer.loading.monotone import require_monotone_possible
from trainer.loading.several import several_targets
from utils.arrays import Array
from utils.errors import InputError
from utils.log import logger, notice
from utils.stopwatch import Stopwatch

_LABEL_DTYPES = {"b": "bool", "i": "int64", "u": "int64", "f": "float64"}


@dataclass(frozen=True)
class Settler:
    """`dtypes` are a frame's, by column. Files have none."""

    table: Table
    options: TrainOptions
    dtypes: Mapping[str | None, Any]
    earlier: Earlier | None
    clock: Stopwatch

    def profile(
        self, chosen: Callable[[Block], Array] | None = None, kinds: dict[str, Kind] | None = None
    ) -> Profile:
        options, task = self.options, TASKS.get(self.options.task or "")
        changes: dict[str, Any] = {"data_type": options.data_type | (kinds or {})}
        if not options.has_target and options.target_var:
            changes |= {"target_var": None, "to_drop": (*options.to_drop, *options.target_names)}
        options, labels = (
            options.model_copy(update=changes),
            LabelFilter(options.keep_labels, options.drop_labels),
        )
        group_kind = self.earlier.kinds.get(options.group_column or "") if self.earlier else None
        with self.clock.stage("profile"):
            return profile(
                self.table,
                options,
                options,
                task.target_kind if task else None,
                labels,
                chosen,
                group_kind,
                prefers_amounts=bool(options.objective),
            )

    def settle(
        self, chosen: Callable[[Block], Array] | None = None, whole_target: Column | None = None
    ) -> tuple[Schema, Target]:
        """The schema of the `chosen` rows, and the target.

        The classes, and whether there are any, come from `whole_target` if it is given.
        """
        options = self.options
        if not options.has_target and options.target_var:
            notice(f"{options.task} has no target, so {options.target_var!r} is left out.")
        found = self.profile(chosen, {whole_target.name: whole_target.kind} if whole_target else {})
        for message in found.notices:
            notice(message)
        schema = found.schema
        if whole_target and whole_target.kind == "categorical":
            columns = [whole_target if each.role == "target" else each for each in schema.columns]
            schema = schema.model_copy(update={"columns": columns})
        if options.target_names[1:]:
            own = {x: self._target(schema.for_target(x), x) for x in options.target_names}
            target = several_targets(own, options)
        else:
            target = self._target(schema, next(iter(options.target_names), None))
        if whole_target and whole_target.quantiles and whole_target.quantiles[0] < 0:
            target = target.model_copy(update={"never_negative": False})
        require_monotone_possible(options, schema, target)
        if options.task is None and not target.targets:
            notice(f"the task is {target.task}, judging by the target. --task_type changes that.")
        if not (options.horizon or any(column.role == "feature" for column in schema.features())):
            raise InputError(
                f"{self.table.name} has no column to learn from. Check --to_drop, or give a column "
                "that was left out a kind with --data_type."
            )
        logger.info(
            f"read {schema.rows:,} rows, with {len(schema.features())} columns to learn from"
        )
        return schema, target

    def _target(self, schema: Schema, name: str | None) -> Target:
        options = self.options
        counts = options.duplicates == "sum" or options.fill_gaps == "zero"
        target = settle_target(schema, options.condition, options.n_classes, counts=counts)
        given = self.options.model_dump(include=set(Target.model_fields))
        update = {flag: value for flag, value in given.items() if value}
        dtype = self.dtypes.get(name)
        if dtype is not None and target.classes and not target.merged:
            kind = (dtype.categories.dtype if dtype == "category" else dtype).kind
            update["dtype"] = _LABEL_DTYPES.get(kind)
        return target.model_copy(update=update)
