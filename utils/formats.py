"""Stored files of JSON or of arrays, each with a *stamp*: the key `format_version`.

A file of arrays is an `.npz` archive. Its *facts* are a JSON object of whatever else the writer
stores, kept as UTF-8 bytes in the array named `facts`.
"""

import io
import json
import zipfile
from typing import IO, Any

import numpy as np

from utils import storage
from utils.errors import InputError

FORMAT_VERSION = 3


class Damaged(Exception):
    """A file of arrays was cut short or altered."""


class NotJson(InputError):
    """A file is not valid JSON."""


def stamped(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content with this release's stamp."""
    return {"format_version": FORMAT_VERSION, **content}


def unstamped(content: Any, path: str) -> dict[str, Any]:
    """Return the content without its stamp. Refuses files of other programs and later releases."""
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} was not written by tabkiln: it has no format_version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version}, but this tabkiln reads up to "
            f"{FORMAT_VERSION}. Upgrade tabkiln."
        )
    return {key: value for key, value in content.items() if key != "format_version"}


def write_stamped(path: str, content: dict[str, Any]) -> None:
    """Write a JSON file with the stamp."""
    storage.write_json(path, stamped(content))


def read_stamped(path: str) -> dict[str, Any]:
    """Read a JSON file, and check and remove its stamp."""
    return unstamped(read_json(path), path)


def read_json(path: str) -> Any:
    """Read any JSON file. An error names the line at fault."""
    try:
        return json.loads(storage.read_text(path))
    except json.JSONDecodeError as error:
        raise NotJson(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from error


def write_arrays(path: str, facts: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write an `.npz` file of the arrays and the stamped facts."""
    with storage.writing(path) as file:
        _pack(file, facts, arrays)


def read_arrays(path: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the facts and the arrays that `write_arrays` wrote."""
    with storage.open_binary(path) as file:
        return unpacked(file.read(), path)


def packed(facts: dict[str, Any], arrays: dict[str, Any]) -> bytes:
    """Return the bytes that `write_arrays` would write."""
    file = io.BytesIO()
    _pack(file, facts, arrays)
    return file.getvalue()


def unpacked(content: bytes, path: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the facts and the arrays in the bytes of a file. `path` names it in errors."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            arrays = dict(stored)
        facts = json.loads(arrays.pop("facts").tobytes())
    except (zipfile.BadZipFile, EOFError, KeyError, OSError, ValueError) as error:
        raise Damaged(path) from error
    return unstamped(facts, path), arrays


def _pack(file: IO[bytes], facts: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = np.frombuffer(json.dumps(stamped(facts)).encode(), np.uint8)
    np.savez(file, allow_pickle=False, facts=text, **arrays)
