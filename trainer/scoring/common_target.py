"""One target by which the answers of two exports, an old and a new, can both be scored.

Two models that predict the same thing may still differ in classes, quantiles and label filters.

A `Target` describes what a model predicts. For a model of several columns, its `targets` hold one
for each. A `merged` target sets one positive class against all other labels.
"""

from dataclasses import replace

import numpy as np

from input_pipeline.labels.target import Target, label_keys
from input_pipeline.schema import Schema
from trainer.export.export import Export
from utils.arrays import Array
from utils.errors import InputError, listing
from utils.metrics import Scored

_ALL_NAMES = 1000  # For a listing that is compared, and so should leave no name out.


def common_target(old: Export, new: Export) -> Target:
    """Return the new target, with the classes of both, and the quantiles and filters they share.

    A class that only one model knows has the probability 0 in the other, so that its rows count.
    """
    old_question, new_question = _question_of(old), _question_of(new)
    if old_question != new_question:
        raise InputError(
            f"OLD predicts {old_question}, and NEW {new_question}. Compare models of one question."
        )
    return _merge(new.schema, old.target, new.target)


def labels_in_order_of(labels: Array, target: Target, common: Target) -> Array:
    """Reorder the columns of several targets' labels, from the common order to one export's."""
    if not target.targets:
        return labels
    return labels[:, [list(common.targets).index(name) for name in target.targets]]


def in_common_terms(scored: Scored, schema: Schema, target: Target, common: Target) -> Scored:
    """Restate the answers of an export with this `target` in the common classes and quantiles.

    The labels of `scored` must be those of the common target already.
    """
    parts = {
        name: in_common_terms(
            scored.parts[name], schema.for_target(name), target.targets[name], part
        )
        for name, part in common.targets.items()
    }
    quantiles = {} if parts else {level: scored.quantiles[level] for level in common.quantiles}
    scored = replace(scored, parts=parts, quantiles=quantiles, power=common.tweedie_power)
    if not target.classes:
        return scored
    indices = np.array(_class_indices(schema, target, common))
    estimates = np.zeros((len(scored.labels), len(common.classes)), scored.estimates.dtype)
    estimates[:, indices] = scored.estimates
    return replace(scored, estimates=estimates, decisions=indices[scored.decisions])


def _question_of(export: Export) -> str:
    """Say what an export predicts, in words that are equal for two that can share labels."""
    targets = []
    for name in list(export.target.targets) or [column.name for column in export.schema.targets]:
        target = export.target.targets.get(name, export.target)
        positive = f" of {target.classes[-1]!r} against the rest" if target.merged else ""
        targets.append(f"{name!r} by {target.task}{positive}")
    question = ", ".join(sorted(targets)) or export.target.task
    if export.target.task == "clustering":  # Distances mean nothing beyond their own columns.
        features = sorted(column.name for column in export.schema.features())
        question = f"clusters of {listing(features, _ALL_NAMES)}"
    if export.target.task == "anomaly":
        question = "anomalies" if export.schema.label_columns else "anomalies with no --target_var"
    for column in export.schema.columns:
        if column.role in ("label", "query"):
            question += f" with the {column.role} {column.name!r}"
    if ahead := export.schema.framing.label_lead:
        question += f", {ahead} row(s) ahead"
    return question


def _merge(schema: Schema, old: Target, new: Target) -> Target:
    """Make the common target of two.

    Classifiers must share a class, and models that predict several steps ahead a quantile.
    """
    if new.targets:
        parts = {
            name: _merge(schema.for_target(name), old.targets[name], part)
            for name, part in new.targets.items()
        }
        return new.model_copy(update={"targets": parts})
    levels = tuple(level for level in new.quantiles if level in old.quantiles)
    if schema.framing.steps_ahead and not levels:  # Such models are scored by their quantiles.
        raise InputError("the models share no quantile. Train both with the same --quantiles.")
    indices = _class_indices(schema, old, new)
    only_in_old = [label for label, index in zip(old.classes, indices, strict=True) if index < 0]
    if only_in_old and len(only_in_old) == len(old.classes):
        raise InputError(
            f"the models share no class: OLD has {listing(old.classes)}, and NEW "
            f"{listing(new.classes)}. Spell the labels alike."
        )
    both_filter = new.keep_labels and old.keep_labels  # An empty list keeps all labels.
    changes = {
        "classes": [*new.classes, *only_in_old],
        "quantiles": levels,
        "counts": [],
        "keep_labels": (*new.keep_labels, *old.keep_labels) if both_filter else (),
        "drop_labels": tuple(label for label in new.drop_labels if label in old.drop_labels),
        "threshold": None,
    }
    return new.model_copy(update=changes)


def _class_indices(schema: Schema, target: Target, other: Target) -> list[int]:
    """Return the index of each of a target's classes among another's, or -1 if that lacks it."""
    if target.merged or not target.classes:
        return list(range(len(target.classes)))
    column = schema.targets[0]
    indices = {key: index for index, key in enumerate(label_keys(column, other.classes).tolist())}
    return [indices.get(key, -1) for key in label_keys(column, target.classes).tolist()]
