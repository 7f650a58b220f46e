"""From what the user typed to a list of files. A Delta or BigQuery table counts as one."""

import glob
import os
from collections.abc import Hashable, Sequence

from utils import storage

DELTA_LOG = "_delta_log"
_NOTHING = ": no such file, and no files match or lie under it."


def expand(arguments: Sequence[str]) -> list[str]:
    """The files that the arguments name, in order, and each of them once.

    An argument is a file, folder or glob, or several of them with spaces between.
    """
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
    first_spellings: dict[Hashable, str] = {}
    for file in files:
        first_spellings.setdefault(identity(file), file)
    return list(first_spellings.values())


def identity(path: str) -> Hashable:
    """What all paths of one existing file share, through links, mounts and forms of its URL."""
    if is_bigquery(path):
        return path.replace(":", ".")
    if not storage.is_local(path):
        filesystem, inner = storage.locate(path)
        return filesystem.unstrip_protocol(inner).rstrip("/").replace("gcs://", "gs://", 1)
    resolved = storage.absolute(path)
    if resolved.startswith(storage.MOUNTED_BUCKETS):
        return "gs://" + resolved.removeprefix(storage.MOUNTED_BUCKETS)
    try:
        status = os.stat(resolved)
    except OSError:  # A broken link, which reading reports.
        return resolved
    return (status.st_dev, status.st_ino) if status.st_ino else resolved


def is_bigquery(path: str) -> bool:
    return path.startswith("bq://")


def is_delta(path: str) -> bool:
    """Of a path that `expand` gave."""
    return path.endswith("/")


def _files(path: str) -> list[str]:
    if is_bigquery(path):
        return [path]
    filesystem, inner = storage.locate(path)
    if not path.strip():
        return []
    if storage.is_folder(path):
        names = storage.files_under(path)
        tables = {x.partition(f"{DELTA_LOG}/")[0] for x in names if f"/{DELTA_LOG}/" in f"/{x}"}
        names = [*tables, *(name for name in names if not name.startswith(tuple(tables)))]
        return [storage.join(path, x) for x in sorted(names) if not _is_hidden(x)]
    if storage.exists(path):
        return [path]
    if not glob.has_magic(path):
        return []
    if "://" not in path:
        matches = glob.glob(path if path[0] != "~" else inner, recursive=True)
    else:
        found = {match.rstrip("/") for match in filesystem.glob(inner)}
        matches = list(map(filesystem.unstrip_protocol, found - {inner.rpartition("/")[0]}))
    visible = [match for match in matches if not _is_hidden(match.rsplit("/", 1)[-1])]
    # With **, a file matches both by itself and within its folder.
    return list(dict.fromkeys(file for match in sorted(visible) for file in _files(match)))


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "_")) for part in name.split("/"))
