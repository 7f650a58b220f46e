"""Every option of `train`, and the checks that need no data."""

import re
from collections.abc import Iterable
from itertools import chain, combinations
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PlainSerializer, PlainValidator, model_validator

from input_pipeline.options import ColumnOptions, LabelOptions, ReadOptions
from models import registry
from models.heads.options import AmountOptions, DecisionOptions, MonotoneOptions
from models.heads.registry import OBJECTIVES, TASKS
from models.options import ModelOptions
from utils.options import Options, Text, Texts, one_of, option
from utils.own_metric import OwnMetric

_METRICS = [metric for task in TASKS.values() for metric in task.metrics]
_SCHEDULES = ("constant", "exponential", "linear", "cosine")
_BALANCES = ("none", "adjust", "reweight", "resample")
_STRATEGIES = ("mirrored", "multi_worker")
_LEVELS = ("DEBUG", "INFO", "WARN", "WARNING", "ERROR", "FATAL")
# What also shapes a network that is one candidate of a search.
_OF_ANY_LOOP = (
    "num_epochs", "train_steps", "batch_size", "accumulate_steps", "buffer_size", "eval_freq",
    "eval_times", "early_stopping", "patience",
)  # fmt: skip
_FOR_ONE_TARGET = (
    "window", "condition", "n_classes", "class_balance", "keep_labels", "drop_labels",
    "exposure_column", "increasing", "decreasing",
)  # fmt: skip


def _is_one_path(text: str) -> bool:
    words = text.split()
    return ".py:" in text and not any(x in registry.FAMILIES or ":" in x for x in words[:-1])


def _candidates(given: Any) -> list[str]:
    """Takes a list, or names with spaces between them. A lone file's path may have spaces."""
    names = [str(each) for each in (given if isinstance(given, list | tuple) else [given])]
    pieces = (x for each in names for x in ([each] if _is_one_path(each) else each.split()))
    found = list(dict.fromkeys(registry.family_name(name) for name in pieces))
    for name in found:
        family = registry.family(name)
        if family is registry.SEARCH or (family.task and not TASKS[family.task].target_kind):
            raise ValueError(f"{name} cannot be a candidate. Name networks that learn the target.")
    return found


def _metric(given: Any) -> str:
    if isinstance(given, OwnMetric):
        return given
    if callable(given):
        return OwnMetric.of(given)
    return OwnMetric(given) if ":" in str(given) else one_of(_METRICS)(given)


def _two_bounds(value: Any) -> list[int]:
    bounds = [int(float(text)) for text in re.findall(r"[^\s,'\[\]()]+", str(value))]
    if bounds and (len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1]):
        raise ValueError("Give two rising numbers, such as 20 100.")
    return bounds


class DataOptions(Options):
    """Data"""

    train_csv_path: Texts = option((), "Training files, folders or globs: CSV or Parquet.")
    eval_csv_path: Texts = option((), "Validation rows. Default: split from the training rows.")
    test_csv_path: Texts = option((), "Rows that are scored once, after every choice is made.")
    gcs_path: bool = option(False, "Accepted for older scripts. Each path's scheme decides.")


class ShotOptions(Options):
    """Rare classes"""

    shot_bounds: Annotated[tuple[int, ...], BeforeValidator(_two_bounds)] = option(
        (),
        "Classes with under LOW training rows are few-shot, and over HIGH many-shot. "
        "Default: 20 100.",
    )


class BalanceOptions(ShotOptions):
    """Rare classes"""

    class_balance: Annotated[str, BeforeValidator(one_of(_BALANCES))] = option(
        "none", "none; adjust, which changes only the decision; reweight; or resample."
    )


class WindowOptions(Options):
    """Windows"""

    window: int | None = option(None, "Make each example the last this many rows.", ge=1)
    horizon: int = option(0, "Take the label from this many rows after a window's last.", ge=0)


class LoopOptions(Options):
    """Training loop"""

    num_epochs: float | None = option(
        None, "Passes over the rows. Default: 60, within 3,000 to 100,000 steps.", gt=0
    )
    train_steps: int | None = option(None, "Steps. With --num_epochs, the first to end.", ge=1)
    batch_size: int = option(128, "Rows a batch, over all workers and devices.", ge=1)
    accumulate_steps: int = option(1, "Batches whose gradients are averaged into one step.", ge=1)
    buffer_size: int = option(1000, "Batches read ahead, and run in one compiled call.", ge=1)
    lr_schedule: Annotated[str, BeforeValidator(one_of(_SCHEDULES))] | None = option(
        None, "constant, exponential, linear or cosine. Default: cosine."
    )
    lr_rate_decay: bool = option(False, "Use the exponential schedule: rate * 0.9^(step / 2500).")
    warmup_steps: int = option(0, "Steps over which the rate first rises from zero.", ge=0)
    eval_steps: int | None = option(
        None, "The most batches in an evaluation. Default: every row once.", ge=1
    )
    eval_freq: float = option(0, "The least seconds between evaluations.", ge=0)
    eval_times: int | None = option(
        None, "Evaluations over the run. Default: one an epoch, within 10 to 100.", ge=1
    )
    early_stopping: bool = option(True, "Stop when validation stalls, and keep the best weights.")
    patience: int = option(20, "Evaluations without a gain before stopping early.", ge=1)
    save_summary_steps: int = option(100, "Steps between TensorBoard summaries.", ge=1)
    log_step_count_steps: int = option(1000, "Steps between log lines.", ge=1)
    save_checkpoints_steps: int | None = option(None, "Steps between checkpoints.", ge=1)
    save_checkpoints_secs: float | None = option(
        None, "Seconds between checkpoints. Default: 60.", gt=0
    )
    keep_checkpoint_max: int = option(5, "How many recent checkpoints stay. 0 keeps all.", ge=0)
    keep_checkpoint_every_n_hours: float | None = option(
        None, "Also keep one checkpoint for good this often.", gt=0
    )
    distribute_strategy: Annotated[str, BeforeValidator(one_of(_STRATEGIES))] | None = option(
        None, "mirrored (this machine's GPUs) or multi_worker. Default: as TF_CONFIG describes."
    )


class SearchOptions(Options):
    """Search (auto, boostedtrees and realmlp)"""

    time_limit: float | None = option(
        None, "Seconds from start-up to the published export. Default: by the data's size.", gt=0
    )
    max_trials: int | None = option(
        None, "The most candidates. Without --time_limit, the seed then decides the model.", ge=1
    )
    candidates: Annotated[tuple[str, ...], BeforeValidator(_candidates)] = option(
        (),
        "Networks that the search tries first, and may put in its ensemble: any that --name takes.",
    )
    max_latency_ms: float | None = option(
        None,
        "The longest that one CSV line may take through the SavedModel, on this machine.",
        gt=0,
    )


class JobOptions(Options):
    """Job and export"""

    job_dir: Text | None = option(None, "The job's folder. Default: a new jobs/<timestamp>.")
    overwrite: bool = option(False, "Start afresh in a used job folder. Its exports stay.")
    seed: int = option(0, "Decides splits, initial weights and row order.", ge=0, lt=2**31)
    metric: Annotated[str, PlainValidator(_metric), PlainSerializer(str)] | None = option(
        None,
        f"What to select by: {', '.join(_METRICS)}; or FILE.py:FUNCTION for your own. "
        "Default: log_loss, the objective's, or inertia.",
    )
    export_dir: Text | None = option(None, "Where exports go. Default: export/ in the job folder.")
    export_format: Annotated[str, BeforeValidator(one_of(["JSON", "CSV"]))] = option(
        "JSON", "JSON or CSV: which signature is also serving_default."
    )
    logging_level: Annotated[str, BeforeValidator(one_of(_LEVELS))] = option(
        "INFO", "DEBUG, INFO, WARN, ERROR or FATAL."
    )


class TrainOptions(
    DataOptions,
    ColumnOptions,
    LabelOptions,
    AmountOptions,
    DecisionOptions,
    MonotoneOptions,
    BalanceOptions,
    WindowOptions,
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
            if not each_its_own and task != (
                registry.family(name).task or (task if self.has_target else None)
            ):
                raise ValueError(f"{flag} {name} is no model for {task}. Change it or --task_type.")
        if self.has_target and self.target_var is None:
            raise ValueError("--target_var is required: name the column to predict.")
        for goals in (TASKS[name].goals for name in TASKS if task and name != task):
            for goal in self.given(goals):
                raise ValueError(f"--{goal} {goals[goal]}, but the task is {task}. Leave it out.")
        if isinstance(self.metric, OwnMetric) and not self.has_target:
            raise ValueError("a --metric of your own needs labels, and clustering has none.")
        if task and self.metric in _METRICS and self.metric not in TASKS[task].metrics:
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
        if not self.window and (self.horizon or "mixer" in self.networks):
            mixer = "--candidates mixer" if self.searches else "--name mixer"
            raise ValueError(f"{'--horizon' if self.horizon else mixer} needs a --window.")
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
    def _suits_several_targets(self) -> Self:
        if not self.target_names[1:]:
            return self
        if self.implied_task and not TASKS[self.implied_task].target_kind:
            raise ValueError(f"{self.implied_task} has no targets. Name them in --to_drop.")
        for flag in self.given(_FOR_ONE_TARGET):
            raise ValueError(f"--{flag} works with one --target_var only. Train a job for each.")
        return self


GROUPS: tuple[type[Options], ...] = TrainOptions.__bases__  # The sections of --help.
