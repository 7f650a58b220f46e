"""The numbered versions in an export folder."""

import time
from collections.abc import Iterator

from utils import storage
from utils.errors import InputError

MARKER = "saved_model.pb"  # Uploaded last, so a version that has it is whole.
DESCRIPTION_FILE, CHECKSUMS_FILE = "assets.extra/model.json", "assets.extra/checksums.json"
SUMMARY_FILE = "assets.extra/training.json"
ONNX_FILE, POINTS_FILE = "assets.extra/model.onnx", "assets.extra/points.onnx"


def _numbers(folder: str) -> list[int]:
    names = storage.children(folder)
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def next_version(folder: str) -> int:
    """The time in seconds, unless a higher version is there."""
    return max([int(time.time()), *(number + 1 for number in _numbers(folder))])


def find_exports(path: str) -> Iterator[str]:
    """A SavedModel itself, or the versions in an export folder or a job folder, newest first."""
    candidates, found = [path], False
    for folder in (path, storage.join(path, "export")):
        candidates += [storage.join(folder, str(number)) for number in reversed(_numbers(folder))]
    for candidate in candidates:
        if storage.exists(storage.join(candidate, MARKER)):
            ours = (storage.join(candidate, name) for name in (DESCRIPTION_FILE, CHECKSUMS_FILE))
            if not any(map(storage.exists, ours)):
                raise InputError(f"{candidate} has no {DESCRIPTION_FILE}: it is not ours.")
            found = True
            yield candidate
    if not found:
        state = "holds no export" if storage.exists(path) else "does not exist"
        raise storage.missing(path, f" {state}. Name a job's export folder, or one version in it.")


def find_export(path: str) -> str:
    """The newest of those."""
    return next(find_exports(path))
