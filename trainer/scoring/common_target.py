"""One target by which two exports' answers can both be scored."""

from dataclasses import replace

import numpy as np

from input_pipeline.labels.target import Target, label_keys
from input_pipeline.schema import Schema
from trainer.export.export import Export
from utils.arrays import Array
from utils.errors import InputError, listing
from utils.metrics import Scored


def common_target(old: Export, new: Export) -> Target:
    """The new one's, with the classes of both, and only the quantiles and filters that they share.

    A class that only one knows has the probability 0 for the other, so that its rows count.
    """
    if _aims(old) != _aims(new):
        raise InputError(
            f"OLD predicts {_aims(old)}, and NEW {_aims(new)}. Compare models of one question."
        )
    return _common(new.schema, old.target, new.target)


def own_labels(labels: Array, own: Target, common: Target) -> Array:
    """With several targets' columns in an export's own order."""
    return labels[:, [[*common.targets].index(x) for x in own.targets]] if own.targets else labels


def _aims(export: Export) -> str:
    """In words that are equal if one's labels can score the other."""
    aims = []
    for name in list(export.target.targets) or [column.name for column in export.schema.targets]:
        target = export.target.targets.get(name, export.target)
        positive = f" of {target.classes[-1]!r} against the rest" if target.merged else ""
        aims.append(f"{name!r} by {target.task}{positive}")
    ahead = export.schema.framing.label_lead
    clusters = f"clusters of {listing(sorted(x.name for x in export.schema.features()), 1000)}"
    return (", ".join(sorted(aims)) or clusters) + f", {ahead} row(s) ahead" * bool(ahead)


def _common(schema: Schema, old: Target, new: Target) -> Target:
    if new.targets:
        parts = {
            x: _common(schema.for_target(x), old.targets[x], y) for x, y in new.targets.items()
        }
        return new.model_copy(update={"targets": parts})
    levels = tuple(level for level in new.quantiles if level in old.quantiles)
    if schema.framing.steps_ahead and not levels:  # Steps ahead are scored by their quantiles.
        raise InputError("the models share no quantile. Train both with the same --quantiles.")
    lost = [x for x, y in zip(old.classes, _places(schema, old, new), strict=True) if y < 0]
    if lost and len(lost) == len(old.classes):
        raise InputError(
            f"the models share no class: OLD has {listing(old.classes)}, and NEW "
            f"{listing(new.classes)}. Spell the labels alike."
        )
    changes = {
        "classes": [*new.classes, *lost],
        "quantiles": levels,
        "counts": [],
        "keep_labels": (*new.keep_labels, *old.keep_labels)
        if new.keep_labels and old.keep_labels
        else (),
        "drop_labels": tuple(label for label in new.drop_labels if label in old.drop_labels),
        "threshold": None,
    }
    return new.model_copy(update=changes)


def _places(schema: Schema, own: Target, common: Target) -> list[int]:
    """Of one target's classes among another's, or -1."""
    if own.merged or not own.classes:
        return list(range(len(own.classes)))
    keys, known = (label_keys(schema.targets[0], x.classes).tolist() for x in (own, common))
    places = {key: place for place, key in enumerate(known)}
    return [places.get(key, -1) for key in keys]


def aligned(scored: Scored, schema: Schema, own: Target, common: Target) -> Scored:
    """One export's rows, whose labels are already the `common` target's."""
    parts = {
        name: aligned(scored.parts[name], schema.for_target(name), own.targets[name], target)
        for name, target in common.targets.items()
    }
    quantiles = {level: scored.quantiles[level] for level in common.quantiles if not parts}
    scored = replace(scored, parts=parts, quantiles=quantiles, power=common.tweedie_power)
    if not own.classes:
        return scored
    places = np.array(_places(schema, own, common))
    estimates = np.zeros((len(scored.labels), len(common.classes)), scored.estimates.dtype)
    estimates[:, places] = scored.estimates
    return replace(scored, estimates=estimates, decisions=places[scored.decisions])
