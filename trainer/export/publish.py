"""Write an export aside, check it, and only then let it be seen."""

import shutil
from pathlib import Path

from input_pipeline.reading.block import Block
from models.model import Model
from trainer.export import signatures
from trainer.export.description import Description
from trainer.export.saved import SavedExport
from trainer.export.verify import verify
from trainer.export.versions import MARKER, next_version
from utils import storage
from utils.tensorflow import as_os_errors


def export_model(
    model: Model, description: Description, block: Block, folder: str, owner: str | None = None
) -> tuple[int, SavedExport]:
    """The new version, and the export as it was checked on the rows of `block`.

    An `owner` clears what it left half written before.
    """
    with storage.staging_folder(folder, owner) as staged:
        with as_os_errors(str(staged)):
            signatures.save(model, description.serving_default, str(staged))
        description.write(str(staged))
        verify(export := SavedExport(str(staged)), model, block)
        return _publish(staged, folder), export


def copy_export(export: str, folder: str) -> str:
    """Publish an export again as the next version in another folder, and return its path."""
    with storage.local_folder(export) as source, storage.staging_folder(folder) as staged:
        shutil.copytree(source, staged, dirs_exist_ok=True)
        return storage.join(folder, str(_publish(staged, folder)))


def _publish(staged: Path, folder: str) -> int:
    while True:
        version = next_version(folder)
        destination = storage.join(folder, str(version))
        try:
            storage.publish_folder(staged, destination, marker=MARKER)
        except OSError:
            # Another job that shares the folder may have taken the number.
            if not (storage.is_local(folder) and storage.exists(destination)):
                raise
        else:
            return version
