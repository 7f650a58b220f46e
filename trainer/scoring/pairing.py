"""Two exports' answers for the same rows, in the same terms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from input_pipeline.block_reader import BlockReader
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.row_reader import guides, row_fingerprints
from input_pipeline.schema import Schema
from trainer.export.export import Export
from trainer.export.requests import json_request
from trainer.scoring.common_target import aligned, common_target, own_labels
from trainer.scoring.requests import Extra, Request, open_table, over_requests, schema_for
from utils.errors import InputError
from utils.log import notice
from utils.metrics import Scored

_OTHER = "other "  # Before the names of the other export's inputs. No alias has a space.
_LEAST_SERIES, _RUNS_A_SERIES = 5, 4


class Pairing:
    def __init__(self, old: Export, new: Export) -> None:
        self.exports, self.target = (old, new), common_target(old, new)
        alike = old.schema.guide_columns == new.schema.guide_columns
        if old.schema.example_shape and new.schema.example_shape and not alike:
            raise InputError("the models differ in --time_column or --group_column. Train alike.")

    def scored(self, data: Data, options: ReadOptions) -> Iterator[tuple[Scored, Scored]]:
        """The old one's rows and the new one's, batch by batch, as the common `target` has them.

        Rows that are not independent share a number in `about["units"]`, and each export has the
        rows' `about["fingerprints"]` as its own sketch of training rows has them.
        """
        old, new = self.exports
        if new.schema.forecasting:
            return iter([self._backtests(data, options)])
        # The leader reads the table: the one with the longer window, or that can name its columns.
        other, leader = sorted(
            self.exports, key=lambda x: (x.schema.example_shape, x.schema.headerless)
        )
        weights = [each.schema.with_role("weight") for each in self.exports]
        if len({column.name if column else None for column in weights}) > 1:
            notice(f"the models differ in --weight_column. Rows are weighed as by {leader.path}.")
        group = self._group_column(open_table(leader, data, options, labelled=True).names)
        names = [*(column.name for column in other.schema.features()), *filter(None, [group])]
        add = partial(_with_inputs, schema_for(other, options), group)
        extra = Extra(names, f"that {other.path} needs", add)
        score = partial(self._scored, leader is not old)
        return over_requests(leader, data, options, score, target=self.target, extra=extra)

    def _group_column(self, names: list[str]) -> str | None:
        """Of rows that are examples in themselves."""
        old, new = self.exports
        group = new.summary.group_column or old.summary.group_column
        if old.schema.example_shape or new.schema.example_shape:
            return None
        if group and group not in names:
            notice(f"without the column {group!r}, the interval is too narrow if groups differ.")
        return group if group in names else None

    def _scored(self, new_leads: bool, request: Request) -> tuple[Scored, Scored]:
        labels, weights = request.about["labels"], request.about.get("weights")
        units, both = {x: own for x, own in request.about.items() if x == "units"}, []
        for export, leads in zip(self.exports, (not new_leads, new_leads), strict=True):
            schema, prefix, inputs = export.schema, _OTHER * (not leads), {}
            for alias in (str(column.alias) for column in schema.inputs):
                rows = request.inputs[prefix + alias].reshape(len(labels), -1)
                inputs[alias] = rows[:, -schema.example_rows :].reshape(-1, *schema.example_shape)
            own = own_labels(labels, export.target, self.target)
            scored = export.head.scored_answers(own, weights, export.answers(inputs))
            scored = aligned(scored, schema, export.target, self.target)
            about = units | {"fingerprints": request.about[prefix + "fingerprints"]}
            both.append(replace(scored, labels=labels, about=about))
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
            scored = replace(
                scored, about=scored.about | {"units": units, "fingerprints": own.fingerprints}
            )
            both.append(aligned(scored, export.schema, export.target, self.target))
        return both[0], both[1]


def _with_inputs(
    schema: Schema, group: str | None, reader: BlockReader, request: Request
) -> Request:
    own = reader.under(schema)
    inputs = {_OTHER + name: array for name, array in json_request(own).items()}
    reader.faults.include(own.faults)
    units = {"units": guides(reader, ColumnOptions(group_column=group))["groups"]} if group else {}
    about = request.about | units | {_OTHER + "fingerprints": row_fingerprints(own)}
    return replace(request, inputs=request.inputs | inputs, about=about)
