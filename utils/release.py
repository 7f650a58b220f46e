"""Telling one release's code from another's."""

from hashlib import sha256
from pathlib import Path

_PACKAGES = ("input_pipeline", "models", "trainer", "utils")


def fingerprint() -> str:
    """A digest of the source, since checkouts of many commits carry one version number."""
    root = Path(__file__).parent.parent
    files = sorted(file for name in _PACKAGES for file in (root / name).rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
