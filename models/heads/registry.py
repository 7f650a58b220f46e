"""The tasks by name, and the choice of a job's head. Importing this imports no head.

A *head* is the part of a model that depends on the task: its loss, its outputs and its scores.
"""

from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from input_pipeline.options import Kind, Role

if TYPE_CHECKING:
    from input_pipeline.labels.target import Target
    from input_pipeline.schema import Schema
    from models.heads.base import Head


@dataclass(frozen=True)
class Task:
    """What is known of a task before any data is read. Its head is in `models/heads/TASK/`.

    Attributes:
        metrics: The metrics that can score it, the default first.
        target_kind: The kind of its target column. None if it has no target.
        flags: The flags that affect no other task.
        goals: The flags that only this task can meet, and that so imply it. Each comes with the
            reason, as the words that follow the flag in a message, such as "names a class".
        decisive_flag: A flag that implies the task whatever the model and the other flags.
        default_model: The model that trains without `--name`.
        learns_as: Another task, whose networks this one can use too.
        roles: The roles that it gives to the columns of some flags, in place of the usual ones.
    """

    metrics: tuple[str, ...]
    target_kind: Kind | None
    flags: tuple[str, ...] = ()
    goals: dict[str, str] = field(default_factory=dict)
    decisive_flag: str | None = None
    default_model: str = "auto"
    learns_as: str | None = None
    roles: dict[str, Role] = field(default_factory=dict)


DECISION_FLAGS = ("threshold", "min_precision", "min_recall", "error_costs")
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
        metrics=(
            *("log_loss", "accuracy", "balanced_accuracy", "f1", "auc", "average_precision"),
            *("mcc", "brier"),
        ),
        target_kind="categorical",
        flags=("n_classes", "class_balance", "shot_bounds"),
        goals={"condition": "names a class"}
        | dict.fromkeys(DECISION_FLAGS, "decides between classes"),
    ),
    "regression": Task(
        metrics=(
            *("rmse", "mae", "r2", "rmsle", "mape", "pinball_loss"),
            *("poisson_deviance", "gamma_deviance", "tweedie_deviance"),
        ),
        target_kind="numeric",
        flags=("tweedie_power", "interval_level"),
        goals=dict.fromkeys(("objective", "exposure_column", "quantiles"), "is for amounts"),
    ),
    "forecasting": Task(
        metrics=("quantile_loss", "mase", "wape", "mae", "rmse"),
        target_kind="numeric",
        goals=dict.fromkeys(
            ("known_columns", "frequency", "fill_gaps", "duplicates", "quantiles"),
            "is for forecasts",
        ),
        learns_as="regression",
    ),
    "clustering": Task(metrics=("inertia",), target_kind=None, default_model="kmeanscluster"),
    "survival": Task(
        metrics=("brier", "concordance"),
        target_kind="numeric",
        goals=dict.fromkeys(("event_column", "times"), "is for survival"),
        decisive_flag="event_column",
        learns_as="regression",
    ),
    "ranking": Task(
        metrics=("ndcg", "mrr"),
        target_kind="numeric",
        goals={"top_k": "is for ranking"},
        learns_as="regression",
        roles={"group_column": "query"},
    ),
    "anomaly": Task(
        metrics=("flagged", "auc", "average_precision"),
        target_kind=None,
        goals={"contamination": "is for anomaly detection", "condition": "names a class"},
        default_model="anomalydetector",
        roles={"target_var": "label"},
    ),
}


def head_for(schema: "Schema", target: "Target") -> "Head":
    """Return the uncalibrated head for a target, from the folder of its task."""
    return import_module(f"models.heads.{target.task}.head").head_of(schema, target)
