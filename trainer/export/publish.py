"""Publishing an export: it is written aside and checked, and only then can a server see it.

An export folder holds numbered *versions*. A version counts as whole once it has the file `MARKER`,
which is therefore copied last.
"""

import errno
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from trainer.export.export import Export
from trainer.export.summary import TrainingSummary
from trainer.export.versions import (
    MARKER,
    NETWORK_FILE,
    ONNX_FILE,
    POINTS_FILE,
    SUMMARY_FILE,
    next_version,
)
from utils import storage

if TYPE_CHECKING:
    from input_pipeline.reading.block import Block
    from models.model import FittedModel
    from trainer.export.description import ExportDescription


def export_model(
    model: "FittedModel",
    description: "ExportDescription",
    block: "Block",
    folder: str,
    owner: str | None = None,
    version: int | None = None,
    summarise: Callable[[Export], TrainingSummary] | None = None,
) -> tuple[int, Export]:
    """Write a model as a new version in an export folder. Return its number and the loaded export.

    Args:
        model: The trained model.
        description: What the export will say of itself.
        block: Rows on which the export must give the same outputs as the model.
        folder: The export folder.
        owner: A text that identifies the job. The temporary folder is named after it, so that a
            rerun clears what this job left half written.
        version: A version to write over. By default, the next number is taken.
        summarise: Makes the export's record of its training, and may run the export for that.
    """
    from trainer.export.writing import write_checked  # It loads TensorFlow.

    with storage.staging_folder(folder, owner) as staged:
        export = write_checked(model, description, block, staged)
        if summarise:
            export.summary = summarise(export)
            export.summary.write(str(staged / SUMMARY_FILE))
        if version is None:
            return _publish(staged, folder), export
        storage.copy_folder(staged, storage.join(folder, str(version)), marker=MARKER)
        return version, export


def copy_export(export: str, folder: str) -> str:
    """Publish an export again as the next version in another folder, and return its path."""
    with storage.local_folder(export) as source, storage.staging_folder(folder) as staged:
        shutil.copytree(source, staged, dirs_exist_ok=True)
        return storage.join(folder, str(_publish(staged, folder)))


def replace_export(export: str, destination: str) -> None:
    """Copy an export to the root of a folder, in place of any that is there."""
    with storage.local_folder(export) as source:
        for name in (ONNX_FILE, POINTS_FILE, NETWORK_FILE):
            # An earlier model's file would otherwise answer for a model that has none.
            left_over = storage.join(destination, name)
            if not Path(source, name).exists() and storage.exists(left_over):
                storage.remove(left_over)
        storage.copy_folder(Path(source), destination, marker=MARKER)


def _publish(staged: Path, folder: str) -> int:
    """Move a staged export into an export folder as its next version, and return that number."""
    while True:
        version = next_version(folder)
        destination = storage.join(folder, str(version))
        try:
            storage.publish_folder(staged, destination, marker=MARKER)
        except OSError as error:
            # Another job that shares the folder may have taken the number.
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
        else:
            return version
