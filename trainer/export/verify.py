"""The check that an export gives the trained model's answers through every signature."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from input_pipeline.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from models.model import Model
from trainer.export.description import csv_line, typical_cell
from trainer.export.saved import SavedExport, as_bytes, json_request

_ROWS, _ROWS_IN_EXAMPLES = 128, 4000
_TOLERANCE = 2e-3  # Of a probability, or of the target's deviation.


def sample_block(table: Table) -> Block:
    """Real rows from all over the first block, then a row of empty cells and one of unseen."""
    return next(table.map(_sampled))


def typical_block(schema: Schema) -> Block:
    """The same with a typical row, where no table is at hand."""
    columns = {each.name: Cells.of(pa.array([typical_cell(each)])) for each in schema.columns}
    return _sampled(Block(columns, 1, Conventions(), str))


def _sampled(block: Block) -> Block:
    rows = np.unique(np.linspace(0, block.rows - 1, _ROWS).astype(int))
    columns = {
        name: Cells.of(pa.array([*cells.texts.take(cells.codes[rows]).to_pylist(), "", '"un"seen']))
        for name, cells in block.columns.items()
    }
    # Without the file's own conventions, cells are read by the stored rules, as the graph does.
    return replace(block, columns=columns, rows=len(rows) + 2, conventions=Conventions())


def verify(export: SavedExport, model: Model, block: Block) -> None:
    schema = export.schema
    reader = BlockReader(block, schema)
    ends = np.arange(block.rows)[-max(3, _ROWS_IN_EXAMPLES // schema.example_rows) :]
    rows = (ends[:, None] - np.arange(schema.example_rows)[::-1]) % block.rows
    output, scale = model.head.estimates, model.head.answer_scale
    expected = model.answers(ARRAYS, reader.values().take(rows.ravel()))[output]
    rows = rows.reshape(-1, *schema.example_shape)
    expected = np.concatenate([expected[:1], expected])
    requests = {
        "json": json_request(reader),
        "strings": {str(each.alias): as_bytes(block.columns[each.name]) for each in schema.inputs},
        "csv": {"csv_row": _lines(export, block, labelled=False)},
        "csv_labelled": {"csv_row": _lines(export, block, labelled=True)},
    }
    for signature, by_row in requests.items():
        request = {name: array[rows] for name, array in by_row.items()}
        # Trees take another path for a single row, so the first also goes alone.
        alone = {name: array[:1] for name, array in request.items()}
        given = np.concatenate(
            [export.run(signature, each, (output,))[output] for each in (alone, request)]
        )
        if not np.allclose(given, expected, rtol=1e-5, atol=_TOLERANCE * scale):
            raise RuntimeError(
                f"The {signature} signature differs from the trained model by "
                f"{np.abs(given - expected).max():g}, so nothing was exported."
            )


def _lines(export: SavedExport, block: Block, *, labelled: bool) -> Any:
    columns = export.schema.line_columns(labelled=labelled)
    cells = (block.columns[column.name].by_row().to_pylist() for column in columns)
    lines = [csv_line(list(row), export.schema.delimiter) for row in zip(*cells, strict=True)]
    return np.array([line.encode() for line in lines], object)
