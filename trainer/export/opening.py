"""Opening an export: the newest version that is whole, in the quickest form that it has."""

import os

from pydantic import ValidationError

from trainer.export.checksums import damaged_file
from trainer.export.description import ExportDescription
from trainer.export.export import Export
from trainer.export.versions import ONNX_FILE, find_exports
from utils import storage
from utils.errors import InputError, require_trainer
from utils.formats import NotJson
from utils.log import notice


class DamagedExport(InputError):
    def __init__(self, path: str, reason: object) -> None:
        line = (str(reason).splitlines() or [type(reason).__name__])[0]
        super().__init__(f"{path} is damaged. Copy it again, or run its job again. ({line})")

    def __reduce__(self) -> tuple[object, ...]:
        return InputError, self.args


def open_export(path: str) -> Export:
    """`path` is a version, an export folder or a job folder."""
    faults = []
    for version in find_exports(path):
        try:
            export = _opened(version)
        except DamagedExport as fault:
            faults.append(fault)
            continue
        for each in faults:
            notice(f"using the earlier version {version}, since {each}")
        return export
    raise faults[0]


def _opened(path: str) -> Export:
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
        try:
            return form(path, folder, description)
        except Exception as error:  # Each loader has many kinds of error for a file that is cut.
            raise DamagedExport(path, error) from error
