"""Two exports' answers for the same rows, in the same terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from input_pipeline.block_reader import BlockReader
from input_pipeline.labels import Target
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.schema import Schema
from input_pipeline.values import category_keys
from trainer.export.export import Export
from trainer.export.requests import json_request
from trainer.scoring.requests import Extra, Request, over_requests, schema_for
from utils.errors import InputError, listing
from utils.metrics import Scored

_OTHER = "other "  # Before the names of the other export's inputs. No alias has a space.
_LEAST_SERIES, _RUNS_A_SERIES = 5, 4


class Pairing:
    """`target` has the classes of both, and their common quantiles.

    A class that only one knows has the probability 0 for the other, so that its rows count.
    """

    def __init__(self, old: Export, new: Export) -> None:
        self.exports = old, new
        if _aims(old) != _aims(new):
            raise InputError(
                f"OLD predicts {_aims(old)}, and NEW {_aims(new)}. Compare models of one question."
            )
        guides = old.schema.guide_columns, new.schema.guide_columns
        if old.schema.example_shape and new.schema.example_shape and guides[0] != guides[1]:
            raise InputError("the models differ in --time_column or --group_column. Train alike.")
        self.target = _common(new.schema, old.target, new.target)

    def scored(self, data: Data, options: ReadOptions) -> Iterator[tuple[Scored, Scored]]:
        """The old one's rows and the new one's, batch by batch.

        Where neighbours are alike, `about["units"]` numbers the runs that count as one observation.
        """
        old, new = self.exports
        if new.schema.forecasting:
            return iter([self._backtests(data, options)])
        leader, other = (
            (old, new) if old.schema.example_shape > new.schema.example_shape else (new, old)
        )
        names = [column.name for column in other.schema.features()]
        add = partial(_with_inputs, schema_for(other, options))
        extra = Extra(names, f"that {other.path} needs", add)
        score = partial(self._scored, leader is new)
        return over_requests(leader, data, options, score, target=self.target, extra=extra)

    def _scored(self, new_leads: bool, request: Request) -> tuple[Scored, Scored]:
        labels, weights = request.about["labels"], request.about.get("weights")
        both = []
        for export, leads in zip(self.exports, (not new_leads, new_leads), strict=True):
            schema, prefix, inputs = export.schema, _OTHER * (not leads), {}
            for alias in (str(column.alias) for column in schema.inputs):
                rows = request.inputs[prefix + alias].reshape(len(labels), -1)
                inputs[alias] = rows[:, -schema.example_rows :].reshape(-1, *schema.example_shape)
            scored = export.head.scored_answers(labels, weights, export.answers(inputs))
            both.append(_aligned(scored, schema, export.target, self.target))
        return both[0], both[1]

    def _backtests(self, data: Data, options: ReadOptions) -> tuple[Scored, Scored]:
        """Over the shorter horizon, and by the new one's scales."""
        from models.heads.forecasting.evaluation import scored_steps  # These need pandas.
        from trainer.scoring.forecasts import Forecaster

        horizon = min(export.schema.plan.horizon for export in self.exports)
        forecasters = [Forecaster(export, options) for export in self.exports]
        old, new = (each.backtest(each.read(data), horizon) for each in forecasters)
        if not (np.array_equal(old.steps, new.steps) and np.array_equal(old.amounts, new.amounts)):
            raise InputError(
                "the models read these series differently. Train both with the same --frequency, "
                "--fill_gaps and --duplicates."
            )
        forecasters[1].give_notices()
        runs = 1 if len(np.unique(new.origins)) >= _LEAST_SERIES else _RUNS_A_SERIES
        units = new.origins * runs + (new.steps - 1) * runs // horizon
        both = []
        for forecaster, own in zip(forecasters, (old, new), strict=True):
            export = forecaster.export
            scored = scored_steps(new, export.target.quantiles, forecaster.answers(own))
            scored = replace(scored, about=scored.about | {"units": units})
            both.append(_aligned(scored, export.schema, export.target, self.target))
        return both[0], both[1]


def _aims(export: Export) -> str:
    """In words that are equal if one's labels can score the other."""
    aims = []
    for name in list(export.target.targets) or [column.name for column in export.schema.targets]:
        target = export.target.targets.get(name, export.target)
        positive = f" of {target.classes[-1]!r} against the rest" if target.merged else ""
        aims.append(f"{name!r} by {target.task}{positive}")
    ahead = export.schema.window and export.schema.window.horizon
    return (", ".join(aims) or "clusters") + f", {ahead} row(s) ahead" * bool(ahead)


def _common(schema: Schema, old: Target, new: Target) -> Target:
    if new.targets:
        parts = {
            x: _common(schema.for_target(x), old.targets[x], y) for x, y in new.targets.items()
        }
        return new.model_copy(update={"targets": parts})
    levels = tuple(level for level in new.quantiles if level in old.quantiles)
    if schema.forecasting and not levels:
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
        "threshold": None,
    }
    return new.model_copy(update=changes)


def _places(schema: Schema, own: Target, common: Target) -> list[int]:
    """Of one target's classes among another's, or -1."""
    if own.merged or not own.classes:
        return list(range(len(own.classes)))
    keys, known = (category_keys(schema.targets[0], x.classes).tolist() for x in (own, common))
    places = {key: place for place, key in enumerate(known)}
    return [places.get(key, -1) for key in keys]


def _aligned(scored: Scored, schema: Schema, own: Target, common: Target) -> Scored:
    """One export's rows, whose labels are already the `common` target's."""
    parts = {
        name: _aligned(part, schema.for_target(name), own.targets[name], common.targets[name])
        for name, part in scored.parts.items()
    }
    quantiles = {level: scored.quantiles[level] for level in common.quantiles if not parts}
    scored = replace(scored, parts=parts, quantiles=quantiles, power=common.tweedie_power)
    if not own.classes:
        return scored
    places = np.array(_places(schema, own, common))
    estimates = np.zeros((len(scored.labels), len(common.classes)), scored.estimates.dtype)
    estimates[:, places] = scored.estimates
    return replace(scored, estimates=estimates, decisions=places[scored.decisions])


def _with_inputs(schema: Schema, reader: BlockReader, request: Request) -> Request:
    own = BlockReader(reader.block, schema)
    inputs = {_OTHER + name: array for name, array in json_request(own).items()}
    reader.faults.counts |= own.faults.counts
    reader.faults.examples = own.faults.examples | reader.faults.examples
    return replace(request, inputs=request.inputs | inputs)
