"""All the options of `train` together, and the checks that need no data."""

from collections.abc import Iterable
from itertools import chain, combinations
from typing import Any, Self

from pydantic import model_validator

from input_pipeline.options import ColumnOptions, LabelOptions, ReadOptions
from models import registry
from models.heads.options import AmountOptions, DecisionOptions, MonotoneOptions
from models.heads.registry import OBJECTIVES, TASKS
from models.options import ModelOptions
from trainer.job.option_groups import (
    METRIC_NAMES,
    BalanceOptions,
    DataOptions,
    ForecastOptions,
    JobOptions,
    LoopOptions,
    SearchOptions,
    WindowOptions,
)
from utils.options import Options
from utils.own_metric import OwnMetric

# What also shapes a network that is one candidate of a search.
_OF_ANY_LOOP = (
    "num_epochs", "train_steps", "batch_size", "accumulate_steps", "buffer_size", "eval_freq",
    "eval_times", "early_stopping", "patience",
)  # fmt: skip
_FOR_ONE_TARGET = (
    "window", "condition", "n_classes", "class_balance", "keep_labels", "drop_labels",
    "exposure_column", "increasing", "decreasing",
)  # fmt: skip
_NOT_FOR_FORECASTS = (
    "window", "eval_csv_path", "split_column", "weight_column", "key_column", "keep_labels",
    "drop_labels", "increasing", "decreasing",
)  # fmt: skip
_LONGEST_HORIZON = 2000


class TrainOptions(
    DataOptions,
    ColumnOptions,
    LabelOptions,
    AmountOptions,
    DecisionOptions,
    MonotoneOptions,
    BalanceOptions,
    WindowOptions,
    ForecastOptions,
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
    def networks(self) -> tuple[str, ...]:
        """The names of the networks that this job trains."""
        return self.candidates if self.searches else (self.name,)

    @property
    def task(self) -> str | None:
        """None when only the target's cells can tell. Several targets may each have their own."""
        return self.task_type if self.target_names[1:] else self.implied_task

    @property
    def implied_task(self) -> str | None:
        by_model = (registry.family(name).task for name in self.networks)
        by_flag = (name for name, task in TASKS.items() if self.given(task.goals))
        by_metric = (name for name, task in TASKS.items() if self.metric in task.metrics)
        return self.task_type or next(filter(None, chain(by_model, by_flag, by_metric)), None)

    @property
    def has_target(self) -> bool:
        return not self.task or TASKS[self.task].target_kind is not None

    @property
    def implied_metric(self) -> str | None:
        """That of several targets, or of an objective that was chosen."""
        if self.target_names[1:]:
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
        each_its_own = self.target_names[1:] and not task
        for name in self.networks or [self.name]:
            suits = registry.family(name).task or (task if self.has_target else None)
            if not each_its_own and suits not in (task, task and (TASKS[task].learns_as or task)):
                raise ValueError(f"{flag} {name} is no model for {task}. Change it or --task_type.")
        if self.has_target and self.target_var is None:
            raise ValueError("--target_var is required: name the column to predict.")
        for goals in (TASKS[name].goals for name in TASKS if task and name != task):
            for goal in self.given(x for x in goals if x not in TASKS[str(task)].goals):
                raise ValueError(f"--{goal} {goals[goal]}, but the task is {task}. Leave it out.")
        if isinstance(self.metric, OwnMetric) and not self.has_target:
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
        if self.metric == "pinball_loss" and not self.quantiles:
            raise ValueError("--metric pinball_loss scores --quantiles. Name some.")
        if self.class_balance == "adjust" and (rules := self.given(DecisionOptions.model_fields)):
            raise ValueError(f"--class_balance adjust and --{rules[0]} both set the decision.")
        for pair in (
            ("save_checkpoints_steps", "save_checkpoints_secs"),
            ("eval_csv_path", "split_column"),
        ):
            if all(getattr(self, flag) for flag in pair):
                raise ValueError("Give --{} or --{}, not both.".format(*pair))
        roles = ("weight_column", "split_column", "key_column", "exposure_column")
        for flag in (*roles, "group_column", "time_column"):
            if (column := getattr(self, flag)) in self.target_names:
                raise ValueError(f"--target_var and --{flag} both name {column!r}.")
        for first, second in combinations(roles, 2):
            if (column := getattr(self, first)) and column == getattr(self, second):
                raise ValueError(f"--{first} and --{second} both name {column!r}.")
        if (self.keep_labels or self.drop_labels) and not self.has_target:
            raise ValueError("Clustering has no labels to filter by. Use tabkiln prepare first.")
        if not self.window and self.horizon and self.task != "forecasting":
            raise ValueError("--horizon needs a --window, or --task_type forecasting.")
        if not self.window and "mixer" in self.networks:
            raise ValueError(
                f"--{'candidates' if self.searches else 'name'} mixer needs a --window."
            )
        if self.window and self.exposure_column:
            raise ValueError("--exposure_column cannot go with --window. Divide the target by it.")
        if self.horizon and not self.has_target:
            raise ValueError("Clustering has no label to take from a --horizon. Leave it out.")
        for name in set(self.target_names) & set(self.to_drop):
            raise ValueError(f"--to_drop names {name!r}, which is the target.")
        return self

    @model_validator(mode="after")
    def _can_be_monotone(self) -> Self:
        other_model = self.has_target and self.name not in ("auto", "boostedtrees")
        obstacles = {
            "--window. Leave one of them out": self.window,
            f"--name {self.name}. Use auto or boostedtrees": other_model,
            f"--candidates {' '.join(self.candidates)}. Leave those out": self.candidates,
            # LightGBM then sets each leaf to its rows' median, whatever the constraints.
            "--objective absolute_error. Use --metric mae": self.objective == "absolute_error",
        }
        for flag in self.given(MonotoneOptions.model_fields):
            for obstacle in (words for words, given in obstacles.items() if given):
                raise ValueError(f"--{flag} cannot be promised with {obstacle}.")
        return self

    @model_validator(mode="after")
    def _can_forecast(self) -> Self:
        if self.implied_task != "forecasting":
            return self
        for flag in self.given(_NOT_FOR_FORECASTS):
            raise ValueError(f"--{flag} cannot go with forecasting. Leave it out.")
        if self.target_names[1:]:
            raise ValueError("forecasting takes one --target_var. Train a job for each.")
        for flag in (x for x in ("time_column", "horizon") if not getattr(self, x)):
            raise ValueError(f"forecasting needs --{flag}.")
        if self.horizon > _LONGEST_HORIZON:
            raise ValueError(
                f"--horizon is at most {_LONGEST_HORIZON:,}. Use a longer --frequency."
            )
        if self.time_column == self.group_column:
            raise ValueError(f"--time_column and --group_column both name {self.time_column!r}.")
        if self.target_var in self.known_columns:
            raise ValueError(f"--known_columns names {self.target_var!r}, which is the target.")
        for name in {self.time_column, *self.known_columns} & set(self.to_drop):
            raise ValueError(f"--to_drop names {name!r}, which the forecast needs.")
        return self

    @model_validator(mode="after")
    def _suits_several_targets(self) -> Self:
        if not self.target_names[1:]:
            return self
        if self.implied_task and not TASKS[self.implied_task].target_kind:
            raise ValueError(f"{self.implied_task} has no targets. Name them in --to_drop.")
        for flag in self.given(_FOR_ONE_TARGET):
            raise ValueError(f"--{flag} works with one --target_var only. Train a job for each.")
        return self


GROUPS: tuple[type[Options], ...] = TrainOptions.__bases__  # The sections of --help.
