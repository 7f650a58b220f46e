"""The error for faults in the user's input, and help with wording it."""

import errno
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_CHOICES = 20  # Bounds the length of a message that lists them.
_FLAG_SIMILARITY = 0.82  # Stricter than difflib's default, since many flags look alike.
_SHORTEST_FLAG_PART = 4  # In characters. A shorter word is no hint at a flag that contains it.


class InputError(ValueError):
    """The data or the options are at fault. The message names the place and the fix."""


class Unmet(Exception):
    """The command ran, but its result fails what the user demanded, as by `compare --require`."""


def require_trainer(
    purpose: str, needs: Iterable[str] = ("tensorflow", "lightgbm", "onnx")
) -> None:
    """Refuse a `purpose` on an install that only scores, and so lacks a module that it `needs`."""
    if absent := [name for name in needs if not find_spec(name)]:
        raise InputError(
            f"{purpose} needs {' and '.join(absent)}, which this install lacks. For the whole "
            "trainer, run 'pip install .' in tabkiln's checkout."
        )


def require_extra(what: str, module: str, extra: str) -> None:
    """Refuse a format whose reader `module` is not installed, naming the pip `extra` that has it.

    `what` begins the message, and says which file has which format.
    """
    try:
        import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"{what}, which needs an extra. Run pip install 'tabkiln[{extra}]', or in a checkout, "
            f"pip install '.[{extra}]'."
        ) from None


def listing(names: Iterable[str], limit: int = 8) -> str:
    """Quote the first few names and count the rest."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def nearest_name(name: str, known: Iterable[str], similarity: float = 0.6) -> str | None:
    """Return the known name most like `name` in any case, if difflib rates it so similar."""
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), folded, n=1, cutoff=similarity)
    return folded[nearest[0]] if nearest else None


def suggestion(name: str, known: Collection[str]) -> str:
    """Return a sentence that offers the nearest known name, or all of them if none is near."""
    if (nearest := nearest_name(name, known)) is not None:
        return f"Did you mean {nearest!r}?"
    return f"Choose from {listing(known, limit=_MOST_CHOICES)}."


def flag_suggestion(name: str, known: Collection[str], otherwise: str) -> str:
    """Return a sentence that offers the known flag or keyword that was probably meant.

    That is one spelled much like `name`, or the only one that has `name` among its words. There are
    too many to list, so without one the result is `otherwise`.
    """
    bare = {flag.lstrip("-"): flag for flag in known}
    wanted = name.lstrip("-").casefold()
    nearest = get_close_matches(wanted, bare, n=1, cutoff=_FLAG_SIMILARITY)
    containing = [flag for flag in bare if f"_{wanted}_" in f"_{flag}_"]
    if not nearest and len(containing) == 1 and len(wanted) >= _SHORTEST_FLAG_PART:
        nearest = containing
    return f"Did you mean {bare[nearest[0]]!r}?" if nearest else otherwise


@contextmanager
def naming_full_disk(path: str) -> Iterator[None]:
    """Put `path` in the error of a write that fills the disk, which would not name its file."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK:
            error.filename = path
        raise
