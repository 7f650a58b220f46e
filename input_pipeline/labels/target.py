"""The target: its task, its classes, and each row's label."""

import re
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from input_pipeline.categories.matching import matcher_of
from input_pipeline.cells.categories import FALSE, TRUE
from input_pipeline.column import LARGEST_VOCABULARY, Column
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys
from utils.arrays import Array
from utils.errors import InputError, suggestion
from utils.log import notice

MISSING, UNSEEN = -1, -2


class Target(BaseModel):
    """With `merged`, every label but the last class belongs to the first.

    `dtype` is set when the labels came from a frame's column of numbers or booleans.
    `counts` are each class's training rows, `shares` its part of their weight, and `factors` how
    much more it counted in training, if the classes were balanced. `threshold` is the probability
    above which an export decides for the positive of two classes. Of several `targets`, each
    is one of these. The rest are the job's options.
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
    targets: dict[str, "Target"] = {}

    @property
    def directions(self) -> dict[str, int]:
        """1 for each `increasing` column, and -1 for each `decreasing` one."""
        return dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)

    @property
    def by_prefix(self) -> dict[str, "Target"]:
        """Each target, by what the names of its answers begin with."""
        return {f"{name}/": own for name, own in self.targets.items()} or {"": self}

    def class_ids(self, column: Column, keys: Array) -> Array:
        """Each row's class from its category value, or `MISSING` or `UNSEEN`."""
        known = label_keys(column, self.classes)
        if self.merged:
            ids = (keys == known[-1]).astype(np.int64)
        else:
            order = np.argsort(known)
            nearest = order[np.minimum(np.searchsorted(known[order], keys), len(known) - 1)]
            ids = np.where(known[nearest] == keys, nearest, UNSEEN)
        return np.where(keys == category_keys(column, [""])[0], MISSING, ids)


def label_keys(column: Column, labels: list[str]) -> Array:
    """The category values of labels that a flag or another model may spell in its own way."""
    matches = matcher_of(column).matches(labels)
    return category_keys(column, [matches.get(label, label) for label in labels])


def settle_target(
    schema: Schema, condition: str | None, n_classes: int | None, *, counts: bool = False
) -> Target:
    """If the job `counts` rows by adding up their targets, those may all be alike."""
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
    if condition is None and (
        column.distinct > LARGEST_VOCABULARY or column.distinct > max(50, 0.5 * sum(column.counts))
    ):
        raise InputError(
            f"the target {column.name!r} has {column.distinct:,} classes in "
            f"{schema.rows:,} rows. At most {LARGEST_VOCABULARY:,} are allowed, with two rows "
            "each on average. For amounts, pass --task_type regression."
        )
    target = _with_positive(column, condition) if condition else _in_order(column)
    if n_classes not in (None, len(target.classes)):
        raise InputError(
            f"--n_classes is {n_classes}, but the target {column.name!r} has "
            f"{len(target.classes)} classes. Correct the flag or leave it out."
        )
    return target


def _with_positive(column: Column, condition: str) -> Target:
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


def _in_order(column: Column) -> Target:
    classes = sorted(column.vocabulary, key=numbers_first)
    if len(classes) == 2:
        usual = [label for label in classes if re.fullmatch(TRUE, label)]
        positive = column.vocabulary[-1]
        if len(usual) == 1 and (len(usual[0]) > 1 or usual == ["1"] or _has_false(classes)):
            positive = usual[0]
        else:
            notice(f"the positive class is {positive!r}, the rarer. --condition chooses another.")
        classes.sort(key=lambda label: label == positive)
    return Target(task="classification", classes=classes)


def _has_false(classes: list[str]) -> bool:
    return any(re.fullmatch(FALSE, label) for label in classes)


def numbers_first(label: str) -> tuple[float, str]:
    is_number = re.fullmatch(r"[+-]?\d+([.,]\d*)?", label)
    return (float(label.replace(",", ".")) if is_number else np.inf, label)
