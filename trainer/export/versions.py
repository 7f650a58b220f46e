"""The names of an export's files, and the numbered versions in an export folder."""

import time
from collections.abc import Iterator

from utils import storage
from utils.errors import InputError

MARKER = "saved_model.pb"  # Uploaded last, so a version that has it is whole.
DESCRIPTION_FILE = "assets.extra/model.json"
CHECKSUMS_FILE = "assets.extra/checksums.json"
SUMMARY_FILE = "assets.extra/training.json"
ONNX_FILE = "assets.extra/model.onnx"
POINTS_FILE = "assets.extra/points.onnx"  # Gives rows' embeddings, if the model has them.
NETWORK_FILE = "assets.extra/network.npz"  # A named network's weights, for a warm start.


def next_version(folder: str) -> int:
    """Return a new version's number: the Unix time, or if larger, the folder's highest plus 1."""
    return max([int(time.time()), *(number + 1 for number in _version_numbers(folder))])


def find_export(path: str) -> str:
    """Return the path of the newest whole version in a folder, or `path` if that is a version."""
    return next(find_exports(path))


def find_exports(path: str) -> Iterator[str]:
    """Yield `path` if it is a version, then those of an export or job folder, newest first.

    It raises if there is none, and on reaching a SavedModel that tabkiln did not write.
    """
    candidates = [path]
    for folder in (path, storage.join(path, "export")):
        numbers = sorted(_version_numbers(folder), reverse=True)
        candidates += [storage.join(folder, str(number)) for number in numbers]
    has_any = False
    for candidate in candidates:
        if storage.exists(storage.join(candidate, MARKER)):
            ours = (storage.join(candidate, name) for name in (DESCRIPTION_FILE, CHECKSUMS_FILE))
            if not any(map(storage.exists, ours)):
                raise InputError(f"{candidate} has no {DESCRIPTION_FILE}: it is not ours.")
            has_any = True
            yield candidate
    if not has_any:
        state = "holds no export" if storage.exists(path) else "does not exist"
        raise storage.missing(path, f" {state}. Name a job's export folder, or one version in it.")


def _version_numbers(folder: str) -> list[int]:
    return [int(name) for name in storage.children(folder) if name.isascii() and name.isdigit()]
