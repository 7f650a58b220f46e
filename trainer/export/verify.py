"""The check that an export gives the trained model's answers, in both forms."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.requests.json_inputs import as_strings, json_request
from input_pipeline.schema import Schema
from models.model import FittedModel
from models.nodes.networks import KerasGraph
from trainer.export.description import csv_line, typical_cell
from trainer.export.export import Export, rows_of
from trainer.export.monotone_check import MonotoneCheck
from utils.arrays import Array, Arrays
from utils.frozen import parts
from utils.tensorflow import tf

_ROWS_IN_EXAMPLES = 4000
_TOLERANCE = 2e-3  # Of a probability, or of the target's deviation.


def typical_block(schema: Schema) -> Block:
    """A row to check on, where no table is at hand."""
    columns = {each.name: Cells.of(pa.array([typical_cell(each)])) for each in schema.columns}
    return Block(columns, 1, Conventions(), str)


def _with_odd_rows(block: Block) -> Block:
    """A row of empty cells follows, and one of unseen ones."""
    columns = {
        name: Cells.of(pa.array([*cells.by_row().to_pylist(), "", '"un"seen']))
        for name, cells in block.columns.items()
    }
    # Without the file's own conventions, cells are read by the stored rules, as the graph does.
    return Block(columns, block.rows + 2, Conventions(), str)


def _respelled(block: Block, schema: Schema) -> Block:
    """The block with lookalikes spelled as their categories, since a graph matches only some."""
    reader = BlockReader(block, schema)
    categories = {column.name: reader.cells(column) for column in schema.features("categorical")}
    return replace(block, columns=block.columns | categories)


class Check:
    """The trained model's `expected` answers for a block's rows, and the same rows as requests."""

    def __init__(self, model: FittedModel, target: Target, block: Block) -> None:
        block = _respelled(_with_odd_rows(block), model.schema)
        schema, reader = model.schema, BlockReader(block, model.schema)
        ends = np.arange(block.rows)[-max(3, _ROWS_IN_EXAMPLES // schema.framing.example_rows) :]
        rows = (ends[:, None] - np.arange(schema.framing.example_rows)[::-1]) % block.rows
        self._head, self.expected = (
            model.head,
            model.answers(ARRAYS, reader.values().take(rows.ravel())),
        )
        self.has_foreign_graph = any(isinstance(each, KerasGraph) for each in parts(model))
        by_row = {
            "json": json_request(reader),
            "strings": {str(x.alias): as_strings(block.columns[x.name]) for x in schema.inputs},
            "csv": {"csv_row": _lines(schema, block, labelled=False)},
            "csv_labelled": {"csv_row": _lines(schema, block, labelled=True)},
        }
        rows = rows.reshape(-1, *schema.framing.example_shape)
        self._requests = {name: rows_of(request, rows) for name, request in by_row.items()}
        self._sweeps = MonotoneCheck(schema, model.head, target, self._requests["json"])

    def saved_model(self, folder: str) -> Arrays:
        """Check every signature in TensorFlow Serving's loader, and give the `json` answers."""
        names, config = self._head.outputs.names, tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        # Optimising takes longer than two runs do, and a call that is not inlined always does it.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.do_function_inlining = True
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
        with tf.compat.v1.Session(graph=tf.Graph(), config=config) as session:
            signatures = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def
            feeds = {
                signatures[signature].inputs[name].name: array
                for signature, request in self._requests.items()
                for name, array in request.items()
            }
            wanted = {x: {y: signatures[x].outputs[y].name for y in names} for x in self._requests}
            # Trees take another path for a single row, so the first also goes alone.
            for rows in (slice(1), slice(None)):
                answers = session.run(wanted, rows_of(feeds, rows))
                for signature, given in answers.items():
                    self._require_alike(
                        given,
                        rows_of(self.expected, rows),
                        f"The {signature} signature differs from the trained model",
                    )

            def estimates_of(request: Arrays) -> Array:
                fed = {signatures["json"].inputs[x].name: y for x, y in request.items()}
                return session.run(wanted["json"][self._head.outputs.estimates_name], fed)

            self._sweeps.require_monotone(estimates_of, "SavedModel")
        return answers["json"]

    def onnx(self, export: Export, of_saved_model: Arrays) -> None:
        given = export.answers(self._requests["json"])
        self._require_alike(given, of_saved_model, "The ONNX file differs from the SavedModel")
        self._sweeps.require_monotone(export.estimates, "ONNX file")

    def _require_alike(self, given: Arrays, expected: Arrays, fault: str) -> None:
        """Decisions and intervals jump where estimates barely differ, so a few of those may."""
        for prefix, head in self._head.by_prefix.items():
            for name in (prefix + name for name in head.outputs.names):
                alike = np.isclose(
                    given[name], expected[name], 1e-5, _TOLERANCE * head.outputs.scale
                )
                allowed = (
                    0
                    if name == prefix + head.outputs.estimates_name
                    else 2 * alike[0].size + alike.size / 4
                )
                if np.sum(~alike) > allowed:
                    largest = np.abs(given[name] - expected[name]).max()
                    raise RuntimeError(f"{fault} by {largest:g} in {name}, so it is not exported.")


def _lines(schema: Schema, block: Block, *, labelled: bool) -> Array:
    cells = (as_strings(block.columns[x.name]) for x in schema.line_columns(labelled=labelled))
    return np.array(
        [csv_line(list(row), schema.delimiter) for row in zip(*cells, strict=True)], object
    )
