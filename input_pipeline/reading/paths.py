"""Listing the files that the user's paths name. A Delta or BigQuery table counts as one."""

import glob
import os
from collections.abc import Hashable, Sequence

from utils import storage

DELTA_LOG = "_delta_log"  # The folder that makes its parent a Delta table.
_NO_FILES = ": no such file, and no files match or lie under it."


def expand(arguments: Sequence[str]) -> list[str]:
    """Return the files that the arguments name, in order, and each of them once.

    An argument is a file, folder or glob, or several of them with spaces between.
    """
    first_spellings: dict[Hashable, str] = {}
    for argument in arguments:
        for file in _files(argument) or _files_of_words(argument):
            first_spellings.setdefault(identity(file), file)
    return list(first_spellings.values())


def identity(path: str) -> Hashable:
    """Return what all paths of one existing file share, through links, mounts and URL forms."""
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
    """Tell whether a path from `expand` is a Delta table. Only those end in a slash there."""
    return path.endswith("/")


def _files_of_words(argument: str) -> list[str]:
    """Return the files of an argument's space-separated paths, each of which must name some."""
    matches = {word: _files(word) for word in argument.split()}
    if not any(matches.values()):
        raise storage.missing(argument, _NO_FILES)
    if unmatched := [word for word, files in matches.items() if not files]:
        raise storage.missing(unmatched[0], _NO_FILES)
    return [file for files in matches.values() for file in files]


def _files(path: str) -> list[str]:
    """Return the files that one path names as a file, a folder or a glob. There may be none."""
    if is_bigquery(path):
        return [path]
    filesystem, inner = storage.locate(path)
    if not path.strip():
        return []
    if storage.is_folder(path):
        names = storage.files_under(path)
        # A Delta table is listed as its folder, with a final slash, in place of its files.
        tables = {x.partition(f"{DELTA_LOG}/")[0] for x in names if f"/{DELTA_LOG}/" in f"/{x}"}
        names = [*tables, *(name for name in names if not name.startswith(tuple(tables)))]
        return [storage.join(path, name) for name in sorted(names) if not _is_hidden(name)]
    if storage.exists(path):
        return [path]
    if not glob.has_magic(path):
        return []
    if "://" not in path:
        matches = glob.glob(path if path[0] != "~" else inner, recursive=True)
    else:
        globbed = {match.rstrip("/") for match in filesystem.glob(inner)}
        parent = inner.rpartition("/")[0]
        matches = list(map(filesystem.unstrip_protocol, globbed - {parent}))
    visible = [match for match in matches if not _is_hidden(match.rsplit("/", 1)[-1])]
    # With **, a file matches both by itself and within its folder.
    return list(dict.fromkeys(file for match in sorted(visible) for file in _files(match)))


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "_")) for part in name.split("/"))
