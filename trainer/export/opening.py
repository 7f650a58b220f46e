"""Opening an export: the newest version that is whole, in the quickest form that it has.

An export is a trained model on disk, and each of its versions is a folder. The two forms are an
ONNX file, which is the quicker, and a TensorFlow SavedModel.
"""

import copyreg
import os
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from trainer.export.checksums import damaged_file
from trainer.export.description import ExportDescription
from trainer.export.export import Export
from trainer.export.versions import ONNX_FILE, find_exports
from utils import storage
from utils.errors import InputError, require_trainer
from utils.formats import NotJson
from utils.log import notice
from utils.resources import granted_cores


class DamagedExport(InputError):
    """A version's files are not as they were written, or cannot be loaded."""

    def __init__(self, path: str, reason: object) -> None:
        line = (str(reason).splitlines() or [type(reason).__name__])[0]
        super().__init__(f"{path} is damaged. Copy it again, or run its job again. ({line})")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it as an `InputError`, since its `args` do not fit its own constructor."""
        return InputError, self.args


def open_export(path: str) -> Export:
    """Open a version, or the newest undamaged one in an export folder or a job folder."""
    faults = []
    for version in find_exports(path):
        try:
            export = _open_version(version)
        except DamagedExport as fault:
            faults.append(fault)
            continue
        for skipped in faults:
            notice(f"using the earlier version {version}, since {skipped}")
        return export
    raise faults[0]


def _open_version(path: str) -> Export:
    """Check one version's files, and load its ONNX file, or its SavedModel if it has none."""
    with storage.local_folder(path) as folder:
        if name := damaged_file(folder):
            raise DamagedExport(path, f"{name} differs from what was written")
        try:
            description = ExportDescription.read(path)
        except (NotJson, KeyError, ValidationError) as error:
            raise DamagedExport(path, error) from error
        form: type[Export]
        if os.path.exists(os.path.join(folder, ONNX_FILE)):
            from trainer.export.onnx_export import OnnxExport as form
        else:
            require_trainer(f"{path} has no ONNX file, so running it", ["tensorflow"])
            from trainer.export.saved_export import SavedExport as form
        copyreg.pickle(form, _pickle_as_path)
        try:
            return form(path, folder, description)
        except Exception as error:  # Each loader has many kinds of error for a file that is cut.
            raise DamagedExport(path, error) from error


def _pickle_as_path(export: Export) -> tuple[Any, ...]:
    """Pickle an export as its path, from which a Dask worker opens it again."""
    return _open_on_worker, (storage.absolute(export.path), export.load_id)


@lru_cache(maxsize=1)
def _open_on_worker(path: str, load_id: str) -> Export:
    """Open an export once for all tasks of a command. `load_id` only keys the cache."""
    with granted_cores(1):  # Each of the worker's threads scores its own block of rows.
        return open_export(path)
