"""Checking that a new SavedModel and its ONNX file give the trained model's answers.

*Answers* are all of a model's output arrays, by name. Among them, the *estimates* are the
probabilities or amounts from which decisions and intervals follow. An *instance* is one item of a
request: a row, or several consecutive rows for a time series. A *block* is a batch of raw rows.
"""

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
from trainer.export.description import csv_line, typical_cell
from trainer.export.export import Export
from trainer.export.monotone_check import MonotoneCheck
from utils.arrays import Array, Arrays, take_arrays
from utils.tensorflow import tf

_MAX_ROWS = 4000  # In all instances together, which bounds the check's time.
_MAX_ROWS_IF_PRETRAINED = 1000  # Such a model takes far longer, and is run six times on them.
_MIN_INSTANCES = 3  # An ordinary instance, and one for each row that `_with_odd_rows` adds.
_ABSOLUTE_TOLERANCE = 2e-3  # Of a probability, or of the target's standard deviation.
_RELATIVE_TOLERANCE = 1e-5


def typical_block(schema: Schema) -> Block:
    """Make up a row of typical values to check an export on, for when no table is at hand."""
    columns = {column.name: Cells.of(pa.array([typical_cell(column)])) for column in schema.columns}
    return Block(columns, 1, Conventions(), str)


class ExportCheck:
    """Compares each form of an export with the trained model, on the rows of a block.

    Attributes:
        expected: The trained model's answers, computed in NumPy.
    """

    def __init__(self, model: FittedModel, target: Target, block: Block) -> None:
        schema, self._head = model.schema, model.head
        block = _with_exact_categories(_with_odd_rows(block), schema)
        reader = BlockReader(block, schema)
        max_rows = _MAX_ROWS_IF_PRETRAINED if model.pretrained else _MAX_ROWS
        rows = _rows_of_instances(block.rows, schema.framing.example_rows, max_rows)
        self.expected = model.answers(ARRAYS, reader.values().take(rows.ravel()))
        strings = {str(x.alias): as_strings(block.columns[x.name]) for x in schema.inputs}
        by_signature = {
            "json": json_request(reader),
            "strings": strings,
            "csv": {"csv_row": _csv_lines(schema, block, labelled=False)},
            "csv_labelled": {"csv_row": _csv_lines(schema, block, labelled=True)},
        }
        rows = rows.reshape(-1, *schema.framing.example_shape)
        self._requests = {name: take_arrays(inputs, rows) for name, inputs in by_signature.items()}
        self._monotone = MonotoneCheck(schema, model.head, target, self._requests["json"])

    def check_saved_model(self, folder: str) -> Arrays:
        """Check every signature, loaded as TensorFlow Serving does. Return the `json` answers."""
        with tf.compat.v1.Session(graph=tf.Graph(), config=_unoptimised_config()) as session:
            signatures = tf.compat.v1.saved_model.load(session, ["serve"], folder).signature_def
            feeds: Arrays = {}
            fetches = {}
            for signature, request in self._requests.items():
                inputs, outputs = signatures[signature].inputs, signatures[signature].outputs
                feeds |= {inputs[name].name: array for name, array in request.items()}
                fetches[signature] = {name: outputs[name].name for name in self._head.outputs.names}
            # Trees take another path for a single row, so the first also goes alone.
            for rows in (slice(1), slice(None)):
                answers = session.run(fetches, take_arrays(feeds, rows))
                for signature, actual in answers.items():
                    fault = f"The {signature} signature differs from the trained model"
                    self._require_close(actual, take_arrays(self.expected, rows), fault)

            def estimates_of(request: Arrays) -> Array:
                inputs = signatures["json"].inputs
                feed = {inputs[name].name: array for name, array in request.items()}
                return session.run(fetches["json"][self._head.outputs.estimates_name], feed)

            self._monotone.require_monotone(estimates_of, "SavedModel")
        return answers["json"]

    def check_onnx(self, export: Export, saved_model_answers: Arrays) -> None:
        """Check the ONNX file against the answers that `check_saved_model` returned."""
        actual = export.answers(self._requests["json"])
        fault = "The ONNX file differs from the SavedModel"
        self._require_close(actual, saved_model_answers, fault)
        self._monotone.require_monotone(export.estimates, "ONNX file")

    def _require_close(self, actual: Arrays, expected: Arrays, fault: str) -> None:
        """Raise if two sets of answers differ. `fault` begins the message.

        All estimates must be close. Decisions and intervals jump where estimates barely differ, so
        two instances' worth of their values may be off, and a further quarter of all their values.
        """
        # Each target has a head, which describes its outputs. Their names start with its prefix.
        for prefix, head in self._head.by_prefix.items():
            tolerances = _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE * head.outputs.scale
            for answer in head.outputs.names:
                name = prefix + answer
                close = np.isclose(actual[name], expected[name], *tolerances)
                may_jump = answer != head.outputs.estimates_name
                allowed = 2 * close[0].size + close.size / 4 if may_jump else 0
                if np.sum(~close) > allowed:
                    largest = np.abs(actual[name] - expected[name]).max()
                    raise RuntimeError(f"{fault} by {largest:g} in {name}, so it is not exported.")


def _with_odd_rows(block: Block) -> Block:
    """Append a row of empty cells, and a row of cells that training never saw."""
    columns = {
        name: Cells.of(pa.array([*cells.by_row().to_pylist(), "", '"un"seen']))
        for name, cells in block.columns.items()
    }
    # Without the file's own conventions, cells are read by the stored rules, as the graph does.
    return Block(columns, block.rows + 2, Conventions(), str)


def _with_exact_categories(block: Block, schema: Schema) -> Block:
    """Correct other spellings of known categories, since an export recognises only some of them."""
    reader = BlockReader(block, schema)
    categories = {column.name: reader.cells(column) for column in schema.features("categorical")}
    return replace(block, columns=block.columns | categories)


def _rows_of_instances(count: int, length: int, max_rows: int) -> Array:
    """Return the row numbers of instances of `length` rows each, as `[instances, length]`.

    Each of the last of the `count` rows ends an instance. Numbers below 0 wrap around to the end.
    """
    ends = np.arange(count)[-max(_MIN_INSTANCES, max_rows // length) :]
    return (ends[:, None] - np.arange(length)[::-1]) % count


def _csv_lines(schema: Schema, block: Block, *, labelled: bool) -> Array:
    columns = (as_strings(block.columns[x.name]) for x in schema.line_columns(labelled=labelled))
    lines = [csv_line(list(row), schema.delimiter) for row in zip(*columns, strict=True)]
    return np.array(lines, object)


def _unoptimised_config() -> tf.compat.v1.ConfigProto:
    """Configure a CPU session without graph optimisation, which would take longer than the check.

    Functions are still inlined, since a call that is not inlined is always optimised.
    """
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.do_function_inlining = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    return config
