"""All the options of `train` together, and the checks that need no data."""

from collections.abc import Iterable
from itertools import chain, combinations
from typing import Any, Self

from pydantic import model_validator

from input_pipeline.framings.registry import FramingOptions, chosen_framing, spec_class
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.options import ColumnOptions, LabelOptions, ReadOptions, names_in
from models import registry
from models.heads.options import AmountOptions, DecisionOptions, MonotoneOptions, TaskOptions
from models.heads.registry import OBJECTIVES, TASKS
from models.options import ModelOptions
from trainer.job.conflicts import first_conflict, first_unmet_need
from trainer.job.option_groups import (
    METRIC_NAMES,
    BalanceOptions,
    DataOptions,
    JobOptions,
    LoopOptions,
    RetrainingOptions,
    SearchOptions,
)
from utils.custom_metric import CustomMetric
from utils.options import Options

# The flags of the training loop that also shape a network that is a candidate of a search.
_CANDIDATE_LOOP_FLAGS = {
    *("num_epochs", "train_steps", "batch_size", "accumulate_steps", "buffer_size"),
    *("eval_freq", "eval_times", "early_stopping", "patience"),
}
# One column cannot have two of these roles.
_EXCLUSIVE_ROLES = (
    "weight_column",
    "split_column",
    "key_column",
    "exposure_column",
    "event_column",
)


class TrainOptions(
    DataOptions,
    ColumnOptions,
    LabelOptions,
    AmountOptions,
    DecisionOptions,
    MonotoneOptions,
    TaskOptions,
    BalanceOptions,
    FramingOptions,
    ModelOptions,
    SearchOptions,
    RetrainingOptions,
    LoopOptions,
    JobOptions,
    ReadOptions,
):
    """The validated options of `tabkiln train` and `Estimator`, and what follows from them."""

    @property
    def family(self) -> registry.Family:
        """The kind of model that `--name` asks for."""
        return registry.family(self.name)

    @property
    def searches(self) -> bool:
        """Whether the job searches among many models, and does not train one named network."""
        return self.family is registry.SEARCH

    @property
    def has_several_targets(self) -> bool:
        return len(self.target_names) > 1

    @property
    def networks(self) -> tuple[str, ...]:
        """The names of the networks that the user asked for, by `--name` or `--candidates`."""
        return self.candidates if self.searches else (self.name,)

    @property
    def task(self) -> str | None:
        """The task of all targets, or None if only each target's cells can tell."""
        return self.task_type if self.has_several_targets else self.implied_task

    @property
    def implied_task(self) -> str | None:
        """The first task that is implied by `--task_type`, a network, a flag or the metric."""
        decisive = (
            name
            for name, task in TASKS.items()
            if task.decisive_flag and getattr(self, task.decisive_flag)
        )
        by_model = (registry.family(name).task for name in self.networks)
        by_flag = (name for name, task in TASKS.items() if self.changed_flags(task.goals))
        by_metric = (name for name, task in TASKS.items() if self.metric in task.metrics)
        implied = chain(decisive, by_model, by_flag, by_metric)
        return self.task_type or next(filter(None, implied), None)

    @property
    def framing_name(self) -> str:
        """The name of the job's framing, which is its way of making examples from a table's rows.

        The plain way makes one example of each row. Others make each from several rows of a series.
        """
        return chosen_framing(self, self.implied_task)

    @property
    def framing(self) -> type[FramingSpec]:
        """What is known of the job's framing before any data is read."""
        return spec_class(self.framing_name)

    @property
    def traits(self) -> set[str]:
        """The job, described in the words that the tables in `conflicts.py` use.

        They are the flags that differ from their defaults, the task, some flags with their values,
        such as "metric auc", and facts such as "several targets".
        """
        traits = {*self.changed_flags(TrainOptions.model_fields), str(self.implied_task)}
        for flag in ("name", "metric", "objective", "class_balance"):
            traits.add(f"{flag} {getattr(self, flag)}")
        if self.searches:
            traits.update(f"candidates {name}" for name in self.candidates)
        if self.has_several_targets:
            traits.add("several targets")
        if self.has_target and self.name not in ("auto", "boostedtrees"):
            traits.add("a model without constraints")  # It cannot keep monotone constraints.
        return traits

    @property
    def has_target(self) -> bool:
        """Whether the task learns a label, as all but clustering and anomaly detection do."""
        return not self.task or TASKS[self.task].target_kind is not None

    @property
    def drops_target_var(self) -> bool:
        """Whether `--target_var` names a column that the task has no use for."""
        if self.has_target or not self.target_var:
            return False
        return "target_var" not in TASKS[str(self.task)].roles

    @property
    def has_queries(self) -> bool:
        """Whether the groups are queries, whose rows are ranked against each other."""
        return bool(self.task) and "query" in TASKS[str(self.task)].roles.values()

    @property
    def implied_metric(self) -> str | None:
        """The default metric that having several targets, or an `--objective`, brings with it."""
        if self.has_several_targets:
            return "relative_loss"
        return OBJECTIVES.get(self.objective or "")

    @property
    def inheritable_flags(self) -> set[str]:
        """The flags that shape this job's kind of model, which a warm start from it takes over."""
        if self.family is registry.CUSTOM:  # An export must not make a later job run a file.
            return set()
        return {"name", *(set(self.family.flags) & ModelOptions.model_fields.keys())}

    @classmethod
    def stored_defaults(cls) -> dict[str, Any]:
        """Return every option's default, as `config.json` would hold it."""
        return cls.model_construct().model_dump(mode="json", by_alias=True)

    def changed_flags(self, flags: Iterable[str]) -> list[str]:
        """Return those of the flags that differ from their defaults."""
        return [x for x in flags if getattr(self, x) != TrainOptions.model_fields[x].default]

    def without_effect(self, task: str | None) -> list[str]:
        """Return the flags that were given, but cannot affect this model for this task."""
        idle: set[str] = set()
        for family in (*registry.FAMILIES.values(), registry.CUSTOM):
            idle.update(family.flags)
        if not self.family.is_network:
            used = _CANDIDATE_LOOP_FLAGS if self.candidates else set()
            idle |= LoopOptions.model_fields.keys() - used
        for name in (self.name, *self.networks):
            idle.difference_update(registry.family(name).flags)
        if task in TASKS:
            idle.update(flag for name in TASKS if name != task for flag in TASKS[name].flags)
        if not self.early_stopping:
            idle.add("patience")
        if self.objective != "tweedie" and self.metric != "tweedie_deviance":
            idle.add("tweedie_power")
        return sorted(idle & self.model_fields_set)

    @model_validator(mode="before")
    @classmethod
    def _with_default_model_of_task(cls, flags: dict[str, Any]) -> dict[str, Any]:
        """Where `--name` is absent or `auto`, set it to the task's default model."""
        by_flag = (name for name, task in TASKS.items() if any(map(flags.get, task.goals)))
        task = TASKS.get(str(flags.get("task_type") or next(by_flag, None)).lower())
        is_unnamed = str(flags.get("name", "auto")).lower() == "auto"
        if task and is_unnamed and task.default_model != "auto":
            return flags | {"name": task.default_model}
        return flags

    @model_validator(mode="after")
    def _check_model_suits_task(self) -> Self:
        task = self.task
        if self.has_several_targets and not task:  # Each target may have a task of its own.
            return self
        # A task can also use the networks of the task that it `learns_as`.
        suitable = (task, TASKS[task].learns_as or task) if task else (None,)
        flag = "--candidates" if self.searches and self.candidates else "--name"
        for name in self.networks or [self.name]:
            # A model with no task of its own takes any that has a target.
            model_task = registry.family(name).task or (task if self.has_target else None)
            if model_task not in suitable:
                raise ValueError(f"{flag} {name} is no model for {task}. Change it or --task_type.")
        return self

    @model_validator(mode="after")
    def _check_flags_suit_task(self) -> Self:
        if self.has_target and self.target_var is None:
            raise ValueError("--target_var is required: name the column to predict.")
        task = self.task
        if not task:
            return self
        # A task's `goals` are the flags that only it can meet, each with the reason as words.
        for goals in (other.goals for other in TASKS.values()):
            if misplaced := self.changed_flags(x for x in goals if x not in TASKS[task].goals):
                flag = misplaced[0]
                raise ValueError(f"--{flag} {goals[flag]}, but the task is {task}. Leave it out.")
        needs_labels = self.condition or self.metric in ("auc", "average_precision")
        if needs_labels and self.target_var is None:
            flag = "--condition" if self.condition else f"--metric {self.metric}"
            raise ValueError(f"{flag} needs --target_var: name the column with the labels.")
        if isinstance(self.metric, CustomMetric) and not self.has_target:
            raise ValueError(f"a --metric of your own needs a target, and {task} has none.")
        if self.metric in METRIC_NAMES and self.metric not in TASKS[task].metrics:
            raise ValueError(
                f"--metric {self.metric} does not score {task}. "
                f"Choose from {', '.join(TASKS[task].metrics)}."
            )
        return self

    @model_validator(mode="after")
    def _check_flags_agree(self) -> Self:
        if self.lr_rate_decay and self.lr_schedule not in (None, "exponential"):
            raise ValueError(f"--lr_rate_decay contradicts --lr_schedule {self.lr_schedule}.")
        if message := first_conflict(self.traits, self.name) or first_unmet_need(self.traits):
            raise ValueError(message)
        for flag in (*_EXCLUSIVE_ROLES, "group_column", "time_column"):
            if shared := set(names_in(getattr(self, flag))) & set(self.target_names):
                raise ValueError(f"--target_var and --{flag} both name {min(shared)!r}.")
        for first, second in combinations(_EXCLUSIVE_ROLES, 2):
            if (column := getattr(self, first)) and column == getattr(self, second):
                raise ValueError(f"--{first} and --{second} both name {column!r}.")
        if dropped := [name for name in self.target_names if name in self.to_drop]:
            raise ValueError(f"--to_drop names {dropped[0]!r}, which is the target.")
        self.framing.check_options(self)
        return self


# The sections of --help. Each framing has one of its own.
GROUPS: tuple[type[Options], ...] = tuple(
    section
    for base in TrainOptions.__bases__
    for section in (base.__bases__ if base is FramingOptions else [base])
)
