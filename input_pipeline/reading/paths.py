"""From what the user typed to a list of files."""

import glob
from collections.abc import Sequence

from utils import storage

_NOTHING = ": no such file, and no files match or lie under it."


def expand(arguments: Sequence[str]) -> list[str]:
    """Each argument is a file, folder or glob, or several of them with spaces between."""
    files: list[str] = []
    for argument in arguments:
        found = _files(argument)
        pieces = [] if found else [(piece, _files(piece)) for piece in argument.split()]
        if not found and not any(matched for _, matched in pieces):
            raise storage.missing(argument, _NOTHING)
        for piece, matched in pieces:
            if not matched:
                raise storage.missing(piece, _NOTHING)
            found += matched
        files += found
    return files


def _files(path: str) -> list[str]:
    filesystem, inner = storage.locate(path)
    if not path.strip():
        return []
    if filesystem.isdir(inner):
        names = [found[len(inner) :].lstrip("/") for found in filesystem.find(inner)]
        return [storage.join(path, name) for name in sorted(names) if not _is_hidden(name)]
    if filesystem.exists(inner):
        return [path]
    if not glob.has_magic(path):
        return []
    if "://" not in path:
        matches = glob.glob(path if path[0] != "~" else inner, recursive=True)
    else:
        matches = [filesystem.unstrip_protocol(match) for match in filesystem.glob(inner)]
    visible = [match for match in matches if not _is_hidden(match.rsplit("/", 1)[-1])]
    return [file for match in sorted(visible) for file in _files(match)]


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "_")) for part in name.split("/"))
