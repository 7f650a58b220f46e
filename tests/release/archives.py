"""The archives that `make_fixtures.py` wrote, one for each released format version."""

import io
import lzma
import tarfile
from functools import cache
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
assert ARCHIVES, "The release's fixtures are missing."

# For a module's `pytestmark`: each test runs on every archive, in a fresh copy of its content.
EVERY_RELEASE = pytest.mark.parametrize(
    "archive", ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz")
)


@cache
def _decompressed(archive):
    return lzma.decompress(archive.read_bytes())


def unpack(archive, folder):
    with tarfile.open(fileobj=io.BytesIO(_decompressed(archive))) as packed:
        packed.extractall(folder, filter="fully_trusted")  # Our own files need no checks.
