"""Writing both forms of an export, and checking each."""

import gc
from pathlib import Path

from input_pipeline.ops import Unsupported
from input_pipeline.reading.block import Block
from models.model import FittedModel
from trainer.export import signatures
from trainer.export.checksums import write_checksums
from trainer.export.description import ExportDescription
from trainer.export.export import Export
from trainer.export.onnx_export import OnnxExport
from trainer.export.onnx_file import answers_graph, points_graph
from trainer.export.verify import Check
from trainer.export.versions import DESCRIPTION_FILE, ONNX_FILE, POINTS_FILE
from utils import storage
from utils.arrays import Arrays
from utils.log import notice
from utils.tensorflow import as_os_errors

_MANY_INPUTS = 1000  # With more, the traced graphs are worth the time that freeing them takes.


def write_checked(
    model: FittedModel, description: ExportDescription, block: Block, folder: Path
) -> Export:
    """The export that was written, loaded in its quickest form."""
    check = Check(model, description.target, block)
    with as_os_errors(str(folder)):
        signatures.save(model, description.serving_default, str(folder))
    description.write(str(folder))
    if len(model.schema.inputs) > _MANY_INPUTS:
        gc.collect()
    expected = check.saved_model(str(folder))
    export: Export
    try:
        check.onnx(export := write_onnx(model, description, check.expected, folder), expected)
    except Exception as error:
        # Only a user's model holds what we did not write, and so may fail in any way.
        if not (
            isinstance(error, Unsupported)
            or (check.has_foreign_graph and not isinstance(error, OSError))
        ):
            raise
        from trainer.export.saved_export import SavedExport

        reason = (str(error).splitlines() or [repr(error)])[0]
        notice(f"the export has no ONNX file, so it needs TensorFlow to run: {reason}")
        for name in (ONNX_FILE, POINTS_FILE):
            (folder / name).unlink(missing_ok=True)
        export = SavedExport(str(folder), str(folder), description)
    write_checksums(folder)
    return export


def write_onnx(
    model: FittedModel, description: ExportDescription, example: Arrays, folder: Path
) -> OnnxExport:
    """Write the ONNX form beside the description, and load it. `example` has some answers."""
    graphs = {ONNX_FILE: answers_graph(model, example)}
    graphs[ONNX_FILE].metadata_props.add(
        key="tabkiln", value=(folder / DESCRIPTION_FILE).read_text("utf-8")
    )
    if model.body.embedding:
        graphs[POINTS_FILE] = points_graph(model)
    for name, graph in graphs.items():
        with storage.writing(str(folder / name)) as file:
            file.write(graph.SerializeToString())
    return OnnxExport(str(folder), str(folder), description)
