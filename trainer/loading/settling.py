"""Settling a job's schema and target: deciding how each column is read, and what is learned.

To *settle* something is to decide it from the training data. The `Schema` holds each column's role,
kind and statistics. The `Target` holds the task and its classes. In a job of several targets, it
also holds a `Target` for each of them in `targets`.
"""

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
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitRules
from models.heads.registry import TASKS
from trainer.job.folder import EarlierRun
from trainer.job.options import TrainOptions
from trainer.loading.capacity import capacity_for
from trainer.loading.column_choice import ColumnChoice
from trainer.loading.earlier_model import EarlierModel
from trainer.loading.monotone import require_monotone_possible
from trainer.loading.several import several_targets
from utils.arrays import Array
from utils.errors import InputError
from utils.log import logger, notice
from utils.stopwatch import Stopwatch


@dataclass(frozen=True)
class Settler:
    """Profiles the training table, and settles the schema and the target from that.

    To profile is to read the table and infer each column's kind, format and statistics. This class
    is the `TrainingSource` that a job hands to its framing, which turns rows into examples.

    Attributes:
        tables: The job's training, validation and test tables.
        options: The job's options.
        rules: What the job asks of its split.
        label_types: The `Target.dtype` of each target by name, if the table is a DataFrame.
        earlier: What the job settled in an earlier run, if this run goes on from one.
        clock: Records the time that profiling takes.
        earlier_model: The model of `--warm_start_from`.
        column_choice: The columns that `--max_columns` keeps.
    """

    tables: Tables
    options: TrainOptions
    rules: SplitRules
    label_types: Mapping[str, str]
    earlier: EarlierRun | None
    clock: Stopwatch
    earlier_model: EarlierModel | None = None
    column_choice: ColumnChoice | None = None

    def with_options(self, **changes: object) -> Self:
        return replace(self, options=self.options.model_copy(update=changes))

    def capacity(self, schema: Schema, target: Target) -> Capacity:
        """Return how many examples of this schema the job may hold in memory."""
        earlier = Capacity(**self.earlier.capacity) if self.earlier else None
        return capacity_for(self.options, schema, target, earlier)

    @property
    def earlier_schema(self) -> Schema | None:
        return self.earlier.schema if self.earlier else None

    @cached_property
    def kept_schema(self) -> Schema | None:
        if self.earlier_model:
            return self.earlier_model.schema
        return Schema.read(self.options.schema_path) if self.options.schema_path else None

    @property
    def chosen_columns(self) -> list[str] | None:
        return self.column_choice.names if self.column_choice else None

    def profiled_schema(self) -> Schema:
        return self.profile().schema

    @cached_property
    def label_filter(self) -> LabelFilter:
        """The filter of `--keep_labels` and `--drop_labels`."""
        options = self.options
        target = next(iter(options.target_names), None)
        return LabelFilter.for_table(
            self.tables.training, target, options.keep_labels, options.drop_labels
        )

    def profile(
        self, chosen: Callable[[Block], Array] | None = None, kinds: dict[str, Kind] | None = None
    ) -> Profile:
        """Profile the training table.

        Args:
            chosen: Given a block of consecutive rows, returns a mask of those to use. Default: all.
            kinds: The kinds of some columns by name, which win over `--data_type`.
        """
        options = self.options
        task = TASKS.get(options.task or "")
        changes: dict[str, Any] = {"data_type": options.data_type | (kinds or {})}
        # Clustering learns no label, so a column that `--target_var` names is dropped.
        if options.drops_target_var:
            changes |= {"target_var": None, "to_drop": (*options.to_drop, *options.target_names)}
        options = options.model_copy(update=changes)
        if self.column_choice:
            left_out = [x for x in self.column_choice.left_out if x in self.tables.training.names]
            options = options.model_copy(update={"to_drop": (*options.to_drop, *left_out)})
        if self.earlier_model:
            options = self.earlier_model.with_its_columns(options, self.tables.training.names)
        with self.clock.stage("profile"):
            return profile(
                self.tables.training,
                options,  # As the options that say how files are read.
                options,  # As the options that give the columns' roles and kinds.
                task.target_kind if task else None,
                self.label_filter,
                chosen,
                self._earlier_group_kinds,
                prefers_amounts=bool(options.objective),  # `--objective` is a regression's loss.
                earlier=self.kept_schema,
                task_roles=task.roles if task else None,
            )

    def settle(
        self,
        chosen: Callable[[Block], Array] | None = None,
        whole_targets: Sequence[Column] = (),
        *,
        kept_whole: Sequence[str] = (),
        are_counts: bool = False,
    ) -> tuple[Schema, Target]:
        """Settle the schema and the target, and give the profile's notices.

        Args:
            chosen: Marks the rows of a block that the statistics may see. Default: all.
            whole_targets: The target columns as profiled over all rows, not only the chosen ones.
                They decide each target's kind, its classes, and whether it can be negative.
            kept_whole: Columns whose categories are stored even if only one row has them.
            are_counts: Whether the job adds up its rows' targets for each time step. A constant
                target is then allowed, since it counts the rows.
        """
        options = self.options
        if options.drops_target_var:
            notice(f"{options.task} has no target, so {options.target_var!r} is left out.")
        profiled = self.profile(chosen, {column.name: column.kind for column in whole_targets})
        for message in profiled.notices:
            notice(message)
        with_classes = {x.name: x for x in whole_targets if x.kind == "categorical"}
        columns = [with_classes.get(column.name, column) for column in profiled.schema.columns]
        schema = profiled.schema.model_copy(update={"columns": columns})
        with_negatives = {x.name for x in whole_targets if x.quantiles and x.quantiles[0] < 0}

        def target_of(schema: Schema, name: str | None) -> Target:
            target = self._settle_target(schema, name, are_counts=are_counts)
            if name in with_negatives:
                return target.model_copy(update={"never_negative": False})
            return target

        if options.has_several_targets:
            targets = {x: target_of(schema.for_target(x), x) for x in options.target_names}
            target = several_targets(targets, options)
        else:
            target = target_of(schema, next(iter(options.target_names), None))
        require_monotone_possible(options, schema, target)
        if options.task is None and not (target.targets or self.earlier_model):
            notice(f"the task is {target.task}, judging by the target. --task_type changes that.")
        # A job with a `--horizon` gains columns from the target's own past, and one with
        # `--related` gains them from other tables. Neither needs a feature in this table.
        gains_columns = options.horizon or options.related
        if not (gains_columns or any(column.role == "feature" for column in schema.features())):
            raise InputError(
                f"{self.tables.training.name} has no column to learn from. Check --to_drop, or "
                "give a column that was left out a kind with --data_type."
            )
        logger.info(
            f"read {schema.rows:,} rows, with {len(schema.features())} columns to learn from"
        )
        if self._forgets_singletons:
            schema = without_singletons(schema, target, kept_whole)
        return schema, target

    @property
    def _forgets_singletons(self) -> bool:
        """Whether categories that only one row has are left out. A subclass may keep them."""
        return True

    @property
    def _earlier_group_kinds(self) -> dict[str, Kind]:
        """The kinds that an earlier run gave the columns of `--group_column`, which they keep."""
        columns = self.earlier_schema.columns if self.earlier_schema else []
        return {x.name: x.kind for x in columns if x.name in self.options.group_columns}

    def _settle_target(self, schema: Schema, name: str | None, *, are_counts: bool) -> Target:
        """Settle the target of a schema that has at most one, the column `name`.

        `--condition` names the positive class, and `--n_classes` is the number that the user
        expects. Each option that is set is copied into the target's field of the same name. The
        threshold is not, since calibration sets it.
        """
        options = self.options
        target = settle_target(schema, options.condition, options.n_classes, counts=are_counts)
        flags = options.model_dump(include=Target.model_fields.keys() - {"threshold"})
        update = {flag: value for flag, value in flags.items() if value}
        # The column's kind only tells classification from regression.
        if options.task and (TASKS[options.task].learns_as or not options.has_target):
            update["task"] = options.task
        update["filter_ignores_case"] = self.label_filter.ignores_case
        # A merged class stands for several labels. Its name, such as "not 3", must stay a text.
        if name and name in self.label_types and target.classes and not target.merged:
            update["dtype"] = self.label_types[name]
        return target.model_copy(update=update)
