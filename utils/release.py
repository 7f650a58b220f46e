"""Telling one release's code from another's, so that a cluster's workers can be checked."""

from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).parent.parent
_PACKAGES = ("input_pipeline", "models", "trainer", "utils")


def fingerprint() -> str:
    """Return a digest of the source, since checkouts of many commits carry one version number."""
    files = sorted(file for name in _PACKAGES for file in (ROOT / name).rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
