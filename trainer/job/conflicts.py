"""The options of `train` that make no sense together, and those that need another.

Each entry names *traits* of a job. A trait is a flag that differs from its default, a flag with its
value, such as "name mixer", the job's task, or a phrase that `TrainOptions.traits` adds. Those
phrases are "several targets", and "a model without constraints" for one that cannot be made
monotone.
"""

from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from models.heads.registry import DECISION_FLAGS


class TraitRule(NamedTuple):
    """A rule between any of the `first` traits and the `second` ones.

    Its `message` may name the traits that were found as `{first}` and `{second}`, and the model as
    `{name}`.
    """

    first: Sequence[str]
    second: Sequence[str]
    message: str


_MONOTONE = ["increasing", "decreasing"]
_LABEL_FILTERS = ["keep_labels", "drop_labels"]

# A job may not have both a `first` trait and a `second` one.
CONFLICTS = [
    TraitRule(
        ["save_checkpoints_steps"],
        ["save_checkpoints_secs"],
        "Give --{first} or --{second}, not both.",
    ),
    TraitRule(["eval_csv_path"], ["split_column"], "Give --{first} or --{second}, not both."),
    TraitRule(
        ["warm_start_from"],
        ["schema_path"],
        "Give --warm_start_from or --schema, not both: each sets the columns' kinds.",
    ),
    TraitRule(
        ["max_columns"],
        ["clustering", "anomaly"],
        "--{first} chooses by accuracy, and the task {second} learns no labels. Use --to_drop.",
    ),
    TraitRule(
        ["max_columns"],
        ["window", "forecasting"],
        "--{first} cannot go with {second}, whose series need their own columns. Use --to_drop.",
    ),
    TraitRule(
        ["class_balance adjust"],
        DECISION_FLAGS,
        "--{first} and --{second} both set the decision.",
    ),
    TraitRule(
        ["clustering", "anomaly"],
        _LABEL_FILTERS,
        "The task {first} learns no labels to filter by. Use tabkiln prepare first.",
    ),
    TraitRule(
        ["clustering"],
        ["horizon"],
        "Clustering has no label to take from a --horizon. Leave it out.",
    ),
    TraitRule(
        ["survival", "ranking", "anomaly"],
        ["several targets"],
        "The task {first} takes one --target_var. Train a job for each.",
    ),
    TraitRule(
        ["survival", "ranking", "anomaly"],
        ["window"],
        "--window cannot go with the task {first}. Give the history as a --related table instead.",
    ),
    TraitRule(
        ["survival"],
        _MONOTONE,
        "--{second} cannot be promised for survival, since a column may act one way early and the "
        "other way late. Leave it out.",
    ),
    TraitRule(
        ["anomaly"],
        ["weight_column"],
        "Anomaly detection counts every row once. Name the weights in --to_drop instead.",
    ),
    TraitRule(
        _MONOTONE,
        ["a model without constraints"],
        "--{first} cannot be promised with --name {name}. Use auto or boostedtrees.",
    ),
    TraitRule(
        _MONOTONE,
        ["candidates"],
        "--{first} cannot be promised with --candidates. Leave those out.",
    ),
    # LightGBM sets each leaf to its rows' median under that loss, whatever the constraints.
    TraitRule(
        _MONOTONE,
        ["objective absolute_error"],
        "--{first} cannot be promised with --{second}. Use --metric mae.",
    ),
    TraitRule(
        ["forecasting"],
        ["window", "eval_csv_path", "split_column", "key_column", *_LABEL_FILTERS],
        "--{second} cannot go with forecasting. Leave it out.",
    ),
    TraitRule(
        ["max_latency_ms"],
        ["pretrained"],
        "--{first} cannot be promised with --{second}, whose model cannot be made quicker. Leave "
        "one of them out.",
    ),
    TraitRule(
        ["related"],
        ["window", "forecasting"],
        "--related cannot go with {second}. Join the tables' columns to the series first.",
    ),
    TraitRule(
        ["forecasting"],
        ["several targets"],
        "forecasting takes one --target_var. Train a job for each.",
    ),
    TraitRule(
        ["clustering"], ["several targets"], "clustering has no targets. Name them in --to_drop."
    ),
    TraitRule(
        ["several targets"],
        ["condition", "n_classes", "class_balance", "exposure_column", *_LABEL_FILTERS, *_MONOTONE],
        "--{second} works with one --target_var only. Train a job for each.",
    ),
]

# A job with a `first` trait needs at least one of the `second`.
NEEDS = [
    TraitRule(["metric pinball_loss"], ["quantiles"], "--{first} scores --quantiles. Name some."),
    TraitRule(
        ["horizon"],
        ["window", "forecasting"],
        "--horizon needs a --window, or --task_type forecasting.",
    ),
    TraitRule(["name mixer", "candidates mixer"], ["window"], "--{first} needs a --window."),
    TraitRule(
        ["survival"],
        ["event_column"],
        "survival needs --event_column, which says whether each row's event has happened.",
    ),
    TraitRule(
        ["ranking"],
        ["group_column"],
        "ranking needs --group_column, which names each row's query.",
    ),
    TraitRule(["forecasting"], ["time_column"], "forecasting needs --time_column."),
    TraitRule(["forecasting"], ["horizon"], "forecasting needs --horizon."),
    TraitRule(
        ["backtests", "holidays", "pretrained", "totals"],
        ["forecasting"],
        "--{first} needs --task_type forecasting.",
    ),
    TraitRule(
        ["totals"], ["group_column"], "--totals adds up series. Name them with --group_column."
    ),
]


def first_conflict(traits: Collection[str], model_name: str = "") -> str | None:
    """Return the message of the first of `CONFLICTS` that a job with these traits has, if any."""
    for rule in CONFLICTS:
        for first, second in product(rule.first, rule.second):
            if first in traits and second in traits:
                return rule.message.format(first=first, second=second, name=model_name)
    return None


def first_unmet_need(traits: Collection[str]) -> str | None:
    """Return the message of the first of `NEEDS` that a job with these traits fails, if any."""
    for rule in NEEDS:
        for first in rule.first:
            if first in traits and not any(second in traits for second in rule.second):
                return rule.message.format(first=first)
    return None
