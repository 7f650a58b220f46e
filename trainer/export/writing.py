"""Writing a model as a SavedModel and as an ONNX file, and checking both."""

import gc
from pathlib import Path

from onnx import ModelProto

from input_pipeline.ops import Unsupported
from input_pipeline.reading.block import Block
from models.backends.onnx.size import onnx_bytes
from models.model import FittedModel
from models.nodes.networks import KerasGraph, network_parts
from trainer.export import signatures
from trainer.export.checksums import write_checksums
from trainer.export.description import ExportDescription
from trainer.export.export import Export
from trainer.export.onnx_export import OnnxExport
from trainer.export.onnx_file import answers_graph, points_graph
from trainer.export.saved_export import SavedExport
from trainer.export.verify import ExportCheck
from trainer.export.versions import DESCRIPTION_FILE, NETWORK_FILE, ONNX_FILE, POINTS_FILE
from utils import storage
from utils.arrays import Arrays
from utils.frozen import parts
from utils.log import notice
from utils.tensorflow import as_os_errors

# With more input columns or more bytes of weights, TensorFlow's graphs are large enough to be worth
# a garbage collection.
_MANY_INPUTS = 1000
_MANY_BYTES = 100_000_000


def write_checked(
    model: FittedModel, description: ExportDescription, block: Block, folder: Path
) -> Export:
    """Write an export into a local folder, check it on the rows of `block`, and return it loaded.

    A model that ONNX cannot express is exported as a SavedModel alone, with a notice.
    """
    check, path = ExportCheck(model, description.target, block), str(folder)
    with as_os_errors(path):
        signatures.save(model, description.serving_default, path)
    description.write(path)
    if len(model.schema.inputs) > _MANY_INPUTS or onnx_bytes(model) > _MANY_BYTES:
        gc.collect()
    saved_model_answers = check.check_saved_model(path)
    export: Export
    try:
        export = write_onnx(model, description, check.expected, folder)
        check.check_onnx(export, saved_model_answers)
    except Exception as error:
        if not _is_beyond_onnx(model, error):
            raise
        reason = (str(error).splitlines() or [repr(error)])[0]
        notice(f"the export has no ONNX file, so it needs TensorFlow to run: {reason}")
        for name in (ONNX_FILE, POINTS_FILE):
            (folder / name).unlink(missing_ok=True)
        export = SavedExport(path, path, description)
    if network_parts(model.body):
        model.save(str(folder / NETWORK_FILE))
    write_checksums(folder)
    return export


def write_onnx(
    model: FittedModel, description: ExportDescription, sample_answers: Arrays, folder: Path
) -> OnnxExport:
    """Write the ONNX files into a folder that has the description, and load them.

    `sample_answers` are the model's outputs for any rows, by name, and give the outputs' shapes. A
    model with an embedding gets a second file, which computes each row's point in it.
    """
    graph = answers_graph(model, sample_answers)
    description_text = (folder / DESCRIPTION_FILE).read_text("utf-8")
    graph.metadata_props.add(key="tabkiln", value=description_text)
    _write_graph(graph, folder / ONNX_FILE)
    del graph  # It holds a copy of the weights, and the runtime is about to make its own.
    if model.body.embedding:
        _write_graph(points_graph(model), folder / POINTS_FILE)
    return OnnxExport(str(folder), str(folder), description)


def _write_graph(graph: ModelProto, path: Path) -> None:
    with storage.writing(str(path)) as file:
        file.write(graph.SerializeToString())


def _is_beyond_onnx(model: FittedModel, error: Exception) -> bool:
    """Tell whether an error means that ONNX cannot express the model, and not a fault of ours.

    A user's Keras model goes through another project's converter, and so may fail in any way.
    """
    if isinstance(error, Unsupported):
        return True
    has_user_graph = any(isinstance(part, KerasGraph) for part in parts(model))
    return has_user_graph and not isinstance(error, OSError)
