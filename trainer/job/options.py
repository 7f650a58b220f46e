"""All the options of `train` together, and the checks that need no data."""

from collections.abc import Iterable
from itertools import chain, combinations
from typing import Any, Self

from pydantic import model_validator

from input_pipeline.framings.registry import FramingOptions, chosen_framing, spec_class
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.options import ColumnOptions, LabelOptions, ReadOptions
from models import registry
from models.heads.options import AmountOptions, DecisionOptions, MonotoneOptions
from models.heads.registry import OBJECTIVES, TASKS
from models.options import ModelOptions
from trainer.job.conflicts import first_conflict, first_unmet_need
from trainer.job.option_groups import (
    METRIC_NAMES,
    BalanceOptions,
    DataOptions,
    JobOptions,
    LoopOptions,
    SearchOptions,
)
from utils.custom_metric import CustomMetric
from utils.options import Options

# What also shapes a network that is one candidate of a search.
_OF_ANY_LOOP = (
    "num_epochs", "train_steps", "batch_size", "accumulate_steps", "buffer_size", "eval_freq",
    "eval_times", "early_stopping", "patience",
)  # fmt: skip


class TrainOptions(
    DataOptions,
    ColumnOptions,
    LabelOptions,
    AmountOptions,
    DecisionOptions,
    MonotoneOptions,
    BalanceOptions,
    FramingOptions,
    ModelOptions,
    SearchOptions,
    LoopOptions,
    JobOptions,
    ReadOptions,
):
    """Training"""

    @property
    def family(self) -> registry.Family:
        return registry.family(self.name)

    @property
    def searches(self) -> bool:
        return self.family is registry.SEARCH

    @property
    def has_several_targets(self) -> bool:
        return len(self.target_names) > 1

    @property
    def networks(self) -> tuple[str, ...]:
        """The names of the networks that this job trains."""
        return self.candidates if self.searches else (self.name,)

    @property
    def task(self) -> str | None:
        """None when only the target's cells can tell. Several targets may each have their own."""
        return self.task_type if self.has_several_targets else self.implied_task

    @property
    def implied_task(self) -> str | None:
        by_model = (registry.family(name).task for name in self.networks)
        by_flag = (name for name, task in TASKS.items() if self.given(task.goals))
        by_metric = (name for name, task in TASKS.items() if self.metric in task.metrics)
        return self.task_type or next(filter(None, chain(by_model, by_flag, by_metric)), None)

    @property
    def framing_name(self) -> str:
        return chosen_framing(self, self.implied_task)

    @property
    def framing(self) -> type[FramingSpec]:
        """What is known of the job's framing before any data is read."""
        return spec_class(self.framing_name)

    @property
    def traits(self) -> set[str]:
        """The job in the words of the tables in `conflicts.py`."""
        traits = {*self.given(TrainOptions.model_fields), str(self.implied_task)}
        for flag in ("name", "metric", "objective", "class_balance"):
            traits.add(f"{flag} {getattr(self, flag)}")
        traits.update(f"candidates {name}" for name in self.candidates if self.searches)
        if self.has_several_targets:
            traits.add("several targets")
        if self.has_target and self.name not in ("auto", "boostedtrees"):
            traits.add("a model without constraints")
        return traits

    @property
    def has_target(self) -> bool:
        return not self.task or TASKS[self.task].target_kind is not None

    @property
    def implied_metric(self) -> str | None:
        """That of several targets, or of an objective that was chosen."""
        if self.has_several_targets:
            return "relative_loss"
        return OBJECTIVES.get(self.objective or "")

    @classmethod
    def stored_defaults(cls) -> dict[str, Any]:
        """Every option's default, as `config.json` would hold it."""
        return cls.model_construct().model_dump(mode="json", by_alias=True)

    def given(self, flags: Iterable[str]) -> list[str]:
        """Those that differ from their defaults."""
        return [x for x in flags if getattr(self, x) != TrainOptions.model_fields[x].default]

    def without_effect(self, task: str | None) -> list[str]:
        """The flags that were given, but cannot affect this model."""
        idle = {
            flag
            for family in [*registry.FAMILIES.values(), registry.CUSTOM]
            for flag in family.flags
        }
        if self.searches:
            idle |= LoopOptions.model_fields.keys() - set(_OF_ANY_LOOP if self.candidates else ())
        idle -= {
            flag for name in (self.name, *self.networks) for flag in registry.family(name).flags
        }
        idle |= {
            flag for name in TASKS if task in TASKS.keys() - {name} for flag in TASKS[name].flags
        }
        if not self.early_stopping:
            idle |= {"patience"}
        if self.objective != "tweedie" and self.metric != "tweedie_deviance":
            idle |= {"tweedie_power"}
        return sorted(idle & self.model_fields_set)

    @model_validator(mode="before")
    @classmethod
    def _task_names_its_model(cls, given: dict[str, Any]) -> dict[str, Any]:
        task = TASKS.get(str(given.get("task_type")).lower())
        unnamed = str(given.get("name", "auto")).lower() == "auto"
        renamed = task and unnamed and task.default_model != "auto"
        return given | {"name": task.default_model} if task and renamed else given

    @model_validator(mode="after")
    def _task_is_one(self) -> Self:
        task, flag = self.task, "--candidates" if self.searches and self.candidates else "--name"
        each_its_own = self.has_several_targets and not task
        for name in self.networks or [self.name]:
            suits = registry.family(name).task or (task if self.has_target else None)
            if not each_its_own and suits not in (task, task and (TASKS[task].learns_as or task)):
                raise ValueError(f"{flag} {name} is no model for {task}. Change it or --task_type.")
        if self.has_target and self.target_var is None:
            raise ValueError("--target_var is required: name the column to predict.")
        for goals in (TASKS[name].goals for name in TASKS if task and name != task):
            for goal in self.given(x for x in goals if x not in TASKS[str(task)].goals):
                raise ValueError(f"--{goal} {goals[goal]}, but the task is {task}. Leave it out.")
        if isinstance(self.metric, CustomMetric) and not self.has_target:
            raise ValueError("a --metric of your own needs labels, and clustering has none.")
        if task and self.metric in METRIC_NAMES and self.metric not in TASKS[task].metrics:
            raise ValueError(
                f"--metric {self.metric} does not score {task}. "
                f"Choose from {', '.join(TASKS[task].metrics)}."
            )
        return self

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if self.lr_rate_decay and self.lr_schedule not in (None, "exponential"):
            raise ValueError(f"--lr_rate_decay contradicts --lr_schedule {self.lr_schedule}.")
        if message := first_conflict(self.traits, self.name) or first_unmet_need(self.traits):
            raise ValueError(message)
        roles = ("weight_column", "split_column", "key_column", "exposure_column")
        for flag in (*roles, "group_column", "time_column"):
            if (column := getattr(self, flag)) in self.target_names:
                raise ValueError(f"--target_var and --{flag} both name {column!r}.")
        for first, second in combinations(roles, 2):
            if (column := getattr(self, first)) and column == getattr(self, second):
                raise ValueError(f"--{first} and --{second} both name {column!r}.")
        for name in set(self.target_names) & set(self.to_drop):
            raise ValueError(f"--to_drop names {name!r}, which is the target.")
        self.framing.check_options(self)
        return self


# The sections of --help. Each framing has one of its own.
GROUPS: tuple[type[Options], ...] = tuple(
    section
    for base in TrainOptions.__bases__
    for section in (base.__bases__ if base is FramingOptions else [base])
)
