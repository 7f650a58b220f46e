"""The tasks by name, and the choice of a job's head. Reading this imports no head."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from input_pipeline.options import Kind

if TYPE_CHECKING:
    from input_pipeline.labels.target import Target
    from input_pipeline.schema import Schema
    from models.heads.base import Head


@dataclass(frozen=True)
class Task:
    """What is known of a task before any data is read. Its package has the head.

    The first of the `metrics` is the default. A task without a `target_kind` has no target.
    `flags` affect no other task. `goals` are flags that only this task can meet, and so imply it,
    each with the reason. It takes the networks of the task that it `learns_as`, too.
    """

    metrics: tuple[str, ...]
    target_kind: Kind | None
    flags: tuple[str, ...] = ()
    goals: dict[str, str] = field(default_factory=dict)
    default_model: str = "auto"
    learns_as: str | None = None


# Each loss of a regression, and the metric that it implies.
OBJECTIVES = {
    "squared_error": "rmse",
    "absolute_error": "mae",
    "poisson": "poisson_deviance",
    "gamma": "gamma_deviance",
    "tweedie": "tweedie_deviance",
}
TASKS = {
    "classification": Task(
        (
            *("log_loss", "accuracy", "balanced_accuracy", "f1", "auc", "average_precision"),
            *("mcc", "brier"),
        ),
        "categorical",
        ("n_classes", "class_balance", "shot_bounds"),
        {"condition": "names a class"}
        | dict.fromkeys(("min_precision", "min_recall", "error_costs"), "decides between classes"),
    ),
    "regression": Task(
        (
            *("rmse", "mae", "r2", "rmsle", "mape", "pinball_loss"),
            *("poisson_deviance", "gamma_deviance", "tweedie_deviance"),
        ),
        "numeric",
        ("tweedie_power", "interval_level"),
        dict.fromkeys(("objective", "exposure_column", "quantiles"), "is for amounts"),
    ),
    "forecasting": Task(
        ("quantile_loss", "mase", "wape", "mae", "rmse"),
        "numeric",
        goals=dict.fromkeys(
            ("known_columns", "frequency", "fill_gaps", "duplicates", "quantiles"),
            "is for forecasts",
        ),
        learns_as="regression",
    ),
    "clustering": Task(("inertia",), None, default_model="kmeanscluster"),
}


def head_for(schema: "Schema", target: "Target") -> "Head":
    return import_module(f"models.heads.{target.task}.head").head_of(schema, target)
