"""Checksums of an export's files, since TensorFlow and ONNX Runtime can load damaged ones."""

import json
import zlib
from pathlib import Path

from trainer.export.versions import CHECKSUMS_FILE, DESCRIPTION_FILE
from utils.formats import write_stamped

_BYTES_PER_READ = 2**20  # A file may be as large as the model, so it is not read whole.


def write_checksums(folder: Path) -> None:
    """Store the CRC-32 of the export's description, and of each of its files that is not JSON."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    names = [path.relative_to(folder).as_posix() for path in files if path.suffix != ".json"]
    sums = {name: _checksum(folder / name) for name in (DESCRIPTION_FILE, *names)}
    write_stamped(str(folder / CHECKSUMS_FILE), {"crc32": sums})


def damaged_file(folder: str, *, absent_too: bool = False) -> str | None:
    """Return the name of a file that differs from what was written, or None.

    An export without checksums passes. The SavedModel and the ONNX file each run without the
    other, so a missing file counts as damaged only with `absent_too`. A missing description always
    counts.
    """
    try:
        sums = json.loads(Path(folder, CHECKSUMS_FILE).read_bytes())["crc32"]
    except FileNotFoundError:
        return None
    except (KeyError, TypeError, ValueError):
        return CHECKSUMS_FILE
    for name, expected in sums.items():
        path = Path(folder, name)
        if not path.is_file():
            if absent_too or name == DESCRIPTION_FILE:
                return name
        elif _checksum(path) != expected:
            return name
    return None


def _checksum(path: Path) -> int:
    """Return a file's CRC-32. A JSON file's line ends do not count, since Git may change them."""
    if path.suffix == ".json":
        return zlib.crc32(path.read_bytes().replace(b"\r\n", b"\n"))
    checksum = 0
    with path.open("rb") as file:
        while piece := file.read(_BYTES_PER_READ):
            checksum = zlib.crc32(piece, checksum)
    return checksum
