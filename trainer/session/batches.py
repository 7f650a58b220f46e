"""Reading the batches of raw rows that a user's own training loop passes, by a job's schema."""

from dataclasses import replace
from typing import Any

import pandas as pd

from input_pipeline.decoding.row_reader import RowReader
from input_pipeline.framings.base import framing_of
from input_pipeline.labels.target import Target
from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from utils.errors import InputError


def read_batch(batch: Any, schema: Schema, target: Target, options: ReadOptions) -> Rows:
    """Return a batch's labelled examples.

    `batch` is a list of dicts, a dict of columns, or whatever `Table` takes, such as a DataFrame.
    """
    is_records = isinstance(batch, list) and all(isinstance(row, dict) for row in batch)
    if is_records or isinstance(batch, dict):
        try:
            batch = pd.DataFrame(batch)
        except ValueError as error:
            raise InputError(
                f"the batch needs a list of one length for each column: {error}."
            ) from None
    local_options = options.model_copy(update={"column_names": None, "dask_scheduler": None})
    # A DataFrame is only part of a table, so `every_row` keeps its last row from being dropped as a
    # row of totals. `targets=()` says that even a file without a header must have the targets.
    expected = replace(
        Expected.from_schema(schema), targets=(), every_row=isinstance(batch, pd.DataFrame)
    )
    table = Table(batch, local_options, expected)
    rows = Rows.joined(list(RowReader(schema, target).blocks(table)))
    if schema.framing.example_shape:  # An example is made of several rows.
        rows = framing_of(schema).labelled_examples(rows, "the batch")
    if not len(rows):
        raise InputError("the batch has no row with a label, or none of those has any weight.")
    return rows
