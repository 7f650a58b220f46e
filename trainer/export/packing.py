"""An export's files as bytes, which a pickle can take to another machine."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainer.export.versions import find_export
from utils import storage

ExportFiles = dict[str, bytes]  # By their paths in the export.


def pack_export(export: str) -> ExportFiles:
    """Read all files of an exported model. Of a folder of numbered versions, take the newest."""
    with storage.local_folder(find_export(export)) as folder:
        return {name: Path(folder, name).read_bytes() for name in storage.files_under(folder)}


@contextmanager
def unpacked_export(files: ExportFiles) -> Iterator[str]:
    """Write an export's files into a temporary folder, and yield its path."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        yield folder
