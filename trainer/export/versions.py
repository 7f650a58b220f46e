"""The numbered versions in an export folder."""

import time

from utils import storage
from utils.errors import InputError

MARKER = "saved_model.pb"  # Uploaded last, so a version that has it is whole.


def _numbers(folder: str) -> list[int]:
    names = storage.children(folder)
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def next_version(folder: str) -> int:
    """The time in seconds, unless a higher version is there."""
    return max([int(time.time()), *(number + 1 for number in _numbers(folder))])


def find_export(path: str) -> str:
    """A SavedModel itself, or the newest whole version in an export folder or a job folder."""
    candidates = [path]
    for folder in (path, storage.join(path, "export")):
        candidates += [storage.join(folder, str(number)) for number in reversed(_numbers(folder))]
    for candidate in candidates:
        if storage.exists(storage.join(candidate, MARKER)):
            if not storage.exists(storage.join(candidate, "assets.extra", "model.json")):
                raise InputError(f"{candidate} has no assets.extra/model.json: it is not ours.")
            return candidate
    state = "holds no export" if storage.exists(path) else "does not exist"
    raise storage.missing(path, f" {state}. Name a job's export folder, or one version in it.")
