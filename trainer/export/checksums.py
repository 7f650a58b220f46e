"""Checksums of an export's files. Neither loader notices every changed byte."""

import json
import zlib
from pathlib import Path

from trainer.export.versions import CHECKSUMS_FILE, DESCRIPTION_FILE
from utils.formats import write_stamped


def write_checksums(folder: Path) -> None:
    paths = (x for x in sorted(folder.rglob("*")) if x.is_file() and x.suffix != ".json")
    names = [DESCRIPTION_FILE, *(path.relative_to(folder).as_posix() for path in paths)]
    sums = {name: _checksum(folder / name) for name in names}
    write_stamped(str(folder / CHECKSUMS_FILE), {"crc32": sums})


def damaged_file(folder: str, *, absent_too: bool = False) -> str | None:
    """A file that differs from what was written. An export without checksums passes.

    Each form runs without the other's files, so one of those counts as absent only if asked.
    """
    try:
        sums = json.loads(Path(folder, CHECKSUMS_FILE).read_bytes())["crc32"]
    except FileNotFoundError:
        return None
    except (KeyError, TypeError, ValueError):
        return CHECKSUMS_FILE
    for name, expected in sums.items():
        path, needed = Path(folder, name), absent_too or name == DESCRIPTION_FILE
        if _checksum(path) != expected if path.is_file() else needed:
            return name
    return None


def _checksum(path: Path) -> int:
    """The CRC-32. Git may change a JSON file's line ends, which does no harm."""
    content = path.read_bytes()
    return zlib.crc32(content.replace(b"\r\n", b"\n") if path.suffix == ".json" else content)
