"""The target: its task, its classes, and each row's label."""

import re
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from input_pipeline.categories.matching import matcher_of
from input_pipeline.cells.categories import FALSE, TRUE
from input_pipeline.column import LARGEST_VOCABULARY, Column
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK, category_keys, positions_among
from utils.arrays import Array
from utils.errors import InputError, suggestion
from utils.log import notice

MISSING = -1  # The class id of a blank label.
UNSEEN = -2  # The class id of a label that training never saw.
_ALWAYS_ALLOWED_CLASSES = 50  # More classes need two rows each on average.


class LifeTable(BaseModel):
    """The intervals into which a survival model cuts time, and how all training rows fared in them.

    Attributes:
        ends: The time at which each interval ends, which belongs to it. The first starts at 0.
        survival: The Kaplan-Meier estimate of the share of rows without an event by each end.
        event_times: The mean time of each interval's events.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    ends: list[float] = []
    survival: list[float] = []
    event_times: list[float] = []


class Target(BaseModel):
    """What a job predicts, and the options that bear on it. It is stored with the model.

    Attributes:
        task: The name of the task, such as `classification` or `regression`.
        classes: The class names by id. Of two, the positive one is last.
        merged: Whether the first of two classes stands for all labels but the positive one.
        dtype: The labels' type, if they came from a frame's column of numbers or booleans.
        counts: Each class's training rows.
        shares: Each class's part of the training rows' weight.
        factors: How much more each class counted in training, if the classes were balanced.
        shot_bounds: The row counts that divide few-shot, medium-shot and many-shot classes.
        filter_ignores_case: Whether `keep_labels` and `drop_labels` match in any case.
        never_negative: Whether no training label was below zero.
        threshold: The probability above which an export decides for the positive of two classes.
        life_table: For survival, the intervals of time.
        targets: A `Target` for each column, if the job has several.

    The other fields hold the job's options of the same names.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    task: str
    classes: list[str] = []
    merged: bool = False
    dtype: Literal["bool", "int64", "float64"] | None = None
    counts: list[int] = []
    shares: list[float] = []
    factors: list[float] = []
    shot_bounds: tuple[int, int] = (20, 100)
    keep_labels: tuple[str, ...] = ()
    drop_labels: tuple[str, ...] = ()
    filter_ignores_case: bool = False
    never_negative: bool = False
    objective: str = "squared_error"
    tweedie_power: float = 1.5
    quantiles: tuple[float, ...] = ()
    interval_level: float = 0.9
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    threshold: float | None = None
    min_precision: float | None = None
    min_recall: float | None = None
    error_costs: tuple[float, ...] = ()
    condition: str | None = None
    times: tuple[float, ...] = ()
    life_table: LifeTable = LifeTable()
    top_k: int = 10
    contamination: float = 0.01
    targets: dict[str, "Target"] = {}

    @property
    def directions(self) -> dict[str, int]:
        """1 for each `increasing` column, and -1 for each `decreasing` one."""
        return dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)

    @property
    def by_prefix(self) -> dict[str, "Target"]:
        """Each target by the prefix of its outputs' names: `NAME/`, or none for a lone target."""
        return {f"{name}/": target for name, target in self.targets.items()} or {"": self}

    def class_ids(self, column: Column, keys: Array) -> Array:
        """Return the class id of each category key, or `MISSING` or `UNSEEN`.

        A key is the hash by which a cell of the target `column` is known once it has been read.
        """
        known = label_keys(column, self.classes)
        if self.merged:
            ids = (keys == known[-1]).astype(np.int64)
        else:
            ids = positions_among(known, keys, UNSEEN)
        return np.where(keys == BLANK, MISSING, ids)


def label_keys(column: Column, labels: list[str]) -> Array:
    """Return the category keys of labels that a flag or another model may spell differently."""
    matches = matcher_of(column).matches(labels)
    return category_keys(column, [matches.get(label, label) for label in labels])


def settle_target(
    schema: Schema, condition: str | None, n_classes: int | None, *, counts: bool = False
) -> Target:
    """Choose the task and the classes from the statistics of the schema's target column.

    `condition` names the positive class, and `n_classes` is the number that the user expects. A
    constant target is refused, unless `counts` says that the job adds up its rows' targets, so that
    a constant one counts the rows.
    """
    column = schema.with_role("target")
    if column is None:
        return Target(task="clustering")
    if not column.distinct:
        raise InputError(f"the target {column.name!r} is empty in every row.")
    if column.distinct == 1 and not counts:
        only = column.vocabulary[0] if column.vocabulary else column.mean
        raise InputError(f"the target {column.name!r} is always {only!r}: nothing can be learned.")
    if column.kind == "numeric":
        return Target(task="regression", never_negative=column.quantiles[0] >= 0)
    max_classes = min(LARGEST_VOCABULARY, max(_ALWAYS_ALLOWED_CLASSES, sum(column.counts) / 2))
    if condition is None and column.distinct > max_classes:
        raise InputError(
            f"the target {column.name!r} has {column.distinct:,} classes in "
            f"{schema.rows:,} rows. At most {LARGEST_VOCABULARY:,} are allowed, with two rows "
            "each on average. For amounts, pass --task_type regression."
        )
    target = _binary_target(column, condition) if condition else _target_of_all_classes(column)
    if n_classes not in (None, len(target.classes)):
        raise InputError(
            f"--n_classes is {n_classes}, but the target {column.name!r} has "
            f"{len(target.classes)} classes. Correct the flag or leave it out."
        )
    return target


def _binary_target(column: Column, condition: str) -> Target:
    """Return a target whose classes are the label `condition` and all the others."""
    matching = category_keys(column, column.vocabulary) == label_keys(column, [condition.strip()])
    if not matching.any():
        raise InputError(
            f"--condition {condition!r} is not a label of {column.name!r}. "
            + suggestion(condition, column.vocabulary)
        )
    positive = column.vocabulary[int(matching.argmax())]
    others = [label for label in column.vocabulary if label != positive]
    negative = others[0] if len(others) == 1 else f"not {positive}"
    return Target(task="classification", classes=[negative, positive], merged=len(others) > 1)


def _target_of_all_classes(column: Column) -> Target:
    """Return a target with a class for each label, in sorted order.

    Of two classes the positive one comes last. It is the one that means true, or else the rarer.
    """
    classes = sorted(column.vocabulary, key=numbers_first)
    if len(classes) == 2:
        trues = [label for label in classes if re.fullmatch(TRUE, label)]
        has_false = any(re.fullmatch(FALSE, label) for label in classes)
        # A lone letter such as `t` or `y` means true only beside a word for false.
        if len(trues) == 1 and (len(trues[0]) > 1 or trues == ["1"] or has_false):
            positive = trues[0]
        else:
            positive = column.vocabulary[-1]  # The vocabulary has the commonest first.
            notice(f"the positive class is {positive!r}, the rarer. --condition chooses another.")
        classes.sort(key=lambda label: label == positive)
    return Target(task="classification", classes=classes)


def numbers_first(label: str) -> tuple[float, str]:
    """Return a sort key that puts numbers first, by their value, and then other labels."""
    is_number = re.fullmatch(r"[+-]?\d+([.,]\d*)?", label)
    return (float(label.replace(",", ".")) if is_number else np.inf, label)
