"""Write an export aside, check it, and only then let it be seen."""

import shutil
from pathlib import Path
from typing import Any

from models.predictor import Predictor
from trainer.data import Data
from trainer.export import signatures
from trainer.export.description import Description
from trainer.export.saved import SavedExport
from trainer.export.verify import sample_block, verify
from trainer.export.versions import MARKER, next_version
from trainer.job_folder import JobFolder
from trainer.options import TrainOptions
from utils import storage
from utils.tensorflow import as_os_errors


def export_model(
    predictor: Predictor, data: Data, options: TrainOptions, metrics: Any, job: JobFolder
) -> int:
    """Returns the new version."""
    with storage.staging_folder(job.exports, owner=storage.absolute(job.path)) as staged:
        with as_os_errors(str(staged)):
            signatures.save(predictor, data.schema, options.export_format, str(staged))
        description = Description(data.schema, data.target)
        description.write(str(staged), options.name, options.export_format, metrics)
        verify(SavedExport(str(staged)), predictor, sample_block(data.table))
        return _publish(staged, job.exports)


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
