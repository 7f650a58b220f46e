"""Reading `--weight_column` for a forecast: how much each step counts in training and in scores.

Weights are no input of the model, so they are read apart from the panel's values, and only where
steps are learned or scored. A place is a position in the panel, which lays all series end to end.
"""

from functools import partial

import numpy as np
import pandas as pd

from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.framings.forecasts.arranging import places_of
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from utils.arrays import Array


def place_weights(panel: Panel, table: Table, records: Records) -> Array | None:
    """Return the weight of each place, or None unless the model and the table have weights.

    `records` are the rows of the `table`. Several rows of one step give it their mean weight. A
    step without a row takes the weight of its series' previous row, or else of the next.
    """
    if not panel.schema.with_role("weight"):
        return None
    blocks = table.map(partial(_block_weights, panel.schema, table.delimiter))
    by_row = pd.Series(np.concatenate(list(blocks)))
    if by_row.isna().all():
        return None
    by_place = by_row.groupby(places_of(panel, records)).mean()
    weights = by_place.reindex(np.arange(len(panel.series)))
    return weights.groupby(panel.series).ffill().groupby(panel.series).bfill().fillna(0).to_numpy()


def _block_weights(schema: Schema, delimiter: str, block: Block) -> Array:
    """Read the weights of a block, which is a run of a table's rows.

    A row with a target is refused unless its weight is 0 or more. A row without a target gets NaN,
    and so do all rows if the table has no column of weights.
    """
    reader = NewFileReader(block, schema, delimiter)
    has_amount = ~np.isnan(
        reader.read(schema.past_target[0].model_copy(update={"role": "feature"}))
    )
    weights = reader.weights(has_amount)
    return np.where(has_amount, np.nan if weights is None else weights, np.nan)
