"""Settling a job's schema and target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from input_pipeline.categories.singletons import without_singletons
from input_pipeline.column import Column
from input_pipeline.dataset.dataset import Capacity, Tables
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.labels.target import Target, settle_target
from input_pipeline.options import Kind
from input_pipeline.profile.profiler import Profile, profile
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitRules
from models.heads.registry import TASKS
from trainer.job.folder import Earlier
from trainer.job.options import TrainOptions
from trainer.loading.capacity import capacity_for
from trainer.loading.monotone import require_monotone_possible
from trainer.loading.several import several_targets
from utils.arrays import Array
from utils.errors import InputError
from utils.log import logger, notice
from utils.stopwatch import Stopwatch

_KEPT_OF_A_TARGET = {"classes", "merged", "dtype", "never_negative"}


@dataclass(frozen=True)
class Settler:
    """Profiles the training table, and settles the schema and the target from that.

    It is the `TrainingSource` that a job hands to its framing.

    `label_types` are the `Target.dtype` of each of a frame's targets. Files have none.
    """

    tables: Tables
    options: TrainOptions
    rules: SplitRules
    label_types: Mapping[str, str]
    earlier: Earlier | None
    clock: Stopwatch

    @property
    def table(self) -> Table:
        return self.tables.training

    def with_options(self, **changes: object) -> Self:
        return replace(self, options=self.options.model_copy(update=changes))

    def capacity(self, schema: Schema, target: Target) -> Capacity:
        earlier = Capacity(**self.earlier.capacity) if self.earlier else None
        return capacity_for(self.options, schema, target, earlier)

    def profiled_schema(self) -> Schema:
        return self.profile().schema

    @cached_property
    def label_filter(self) -> LabelFilter:
        """The filter of `--keep_labels` and `--drop_labels`."""
        options = self.options
        keep, drop = options.keep_labels, options.drop_labels
        if self.earlier and self.earlier.keeps:
            return LabelFilter(keep, drop, self.earlier.target.filter_ignores_case)
        return LabelFilter.for_table(self.table, next(iter(options.target_names), None), keep, drop)

    def profile(
        self, chosen: Callable[[Block], Array] | None = None, kinds: dict[str, Kind] | None = None
    ) -> Profile:
        """Profile the `chosen` rows, with these `kinds` for some columns."""
        options, task = self.options, TASKS.get(self.options.task or "")
        stored = self.earlier.schema if self.earlier else None
        keeps = self.earlier.keeps if self.earlier else None
        if stored and keeps == "schema":
            return Profile(stored, [])
        columns = stored.columns if stored else []
        stored_kinds = {each.name: each.kind for each in columns if each.name in self.table.names}
        kinds = (stored_kinds if keeps else {}) | options.data_type | (kinds or {})
        changes: dict[str, Any] = {"data_type": kinds}
        if not options.has_target and options.target_var:
            changes |= {"target_var": None, "to_drop": (*options.to_drop, *options.target_names)}
        options = options.model_copy(update=changes)
        group_kind = stored_kinds.get(options.group_column or "")
        with self.clock.stage("profile"):
            profiled = profile(
                self.table,
                options,
                options,
                task.target_kind if task else None,
                self.label_filter,
                chosen,
                group_kind,
                prefers_amounts=bool(options.objective),
            )
        if stored and keeps:
            return _with_interface(profiled, stored)
        return profiled

    def settle(
        self,
        chosen: Callable[[Block], Array] | None = None,
        whole_targets: Sequence[Column] = (),
        *,
        kept_whole: Sequence[str] = (),
        are_counts: bool = False,
    ) -> tuple[Schema, Target]:
        """Settle the schema and the target. `TrainingSource.settle` describes the arguments."""
        options = self.options
        if not options.has_target and options.target_var:
            notice(f"{options.task} has no target, so {options.target_var!r} is left out.")
        profiled = self.profile(chosen, {column.name: column.kind for column in whole_targets})
        for message in profiled.notices:
            notice(message)
        with_classes = {x.name: x for x in whole_targets if x.kind == "categorical"}
        columns = [with_classes.get(column.name, column) for column in profiled.schema.columns]
        schema = profiled.schema.model_copy(update={"columns": columns})
        signed = {x.name for x in whole_targets if x.quantiles and x.quantiles[0] < 0}

        def target_of(schema: Schema, name: str | None) -> Target:
            target = self._target(schema, name, are_counts=are_counts)
            return target.model_copy(update={"never_negative": False} if name in signed else {})

        if options.target_names[1:]:
            targets = {x: target_of(schema.for_target(x), x) for x in options.target_names}
            target = several_targets(targets, options)
        else:
            target = target_of(schema, next(iter(options.target_names), None))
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
        if self.earlier and self.earlier.keeps == "schema":  # Its weights need every category.
            return schema, target
        return without_singletons(schema, target, kept_whole), target

    def _target(self, schema: Schema, name: str | None, *, are_counts: bool) -> Target:
        options = self.options
        target = settle_target(schema, options.condition, options.n_classes, counts=are_counts)
        given = self.options.model_dump(include=set(Target.model_fields))
        update = {flag: value for flag, value in given.items() if value}
        update["filter_ignores_case"] = self.label_filter.ignores_case
        if name and name in self.label_types and target.classes and not target.merged:
            update["dtype"] = self.label_types[name]
        if self.earlier and self.earlier.keeps:
            stored = self.earlier.target.targets.get(name or "", self.earlier.target)
            update |= stored.model_dump(include=_KEPT_OF_A_TARGET, exclude_unset=True)
        return target.model_copy(update=update)


def _with_interface(profiled: Profile, stored: Schema) -> Profile:
    """A new profile with a stored schema's aliases, and with its rules for telling classes apart.

    A column that stays as it was stored loses the notices of how it would be read today.
    """
    before = {column.name: column for column in stored.columns}
    columns, notices = [], profiled.notices
    for column in profiled.schema.columns:
        old = before.get(column.name, column)
        if old.kind == "ignored" or (old.role == "target" and old.kind == "categorical"):
            columns.append(old)
            notices = [text for text in notices if f"the column {old.name!r}" not in text]
        else:
            columns.append(column.model_copy(update={"alias": old.alias}))
    return Profile(profiled.schema.model_copy(update={"columns": columns}), notices)
