"""Checksums of an export's binary files. Neither loader notices every changed byte."""

import json
import zlib
from pathlib import Path

from utils.formats import write_stamped

_FILE = "assets.extra/checksums.json"


def write_checksums(folder: Path) -> None:
    paths = (x for x in sorted(folder.rglob("*")) if x.is_file() and x.suffix != ".json")
    sums = {path.relative_to(folder).as_posix(): zlib.crc32(path.read_bytes()) for path in paths}
    write_stamped(str(folder / _FILE), {"crc32": sums})


def damaged_file(folder: str, *, absent_too: bool = False) -> str | None:
    """A file that differs from what was written. An export of format version 1 has no checksums.

    Users may remove the form that they do not need, so an absent file counts only if asked.
    """
    try:
        sums = json.loads(Path(folder, _FILE).read_bytes())["crc32"]
    except FileNotFoundError:
        return None
    except (KeyError, TypeError, ValueError):
        return _FILE
    for name, expected in sums.items():
        path = Path(folder, name)
        if zlib.crc32(path.read_bytes()) != expected if path.is_file() else absent_too:
            return name
    return None
