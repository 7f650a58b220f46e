"""The error for faults in the user's input, and help with wording it."""

import errno
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec

FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """The data or the options are at fault. The message names the place and the fix."""


class Unmet(Exception):
    """The work is done, and its result is not what the user required."""


def require_trainer(
    purpose: str, needs: Iterable[str] = ("tensorflow", "lightgbm", "onnx")
) -> None:
    """Refuse on an install that only scores."""
    if absent := [name for name in needs if not find_spec(name)]:
        raise InputError(
            f"{purpose} needs {' and '.join(absent)}, which this install lacks. For the whole "
            "trainer, run 'pip install .' in tabkiln's checkout."
        )


def require_extra(what: str, module: str, extra: str) -> None:
    """Refuse a format whose reader is not installed."""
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


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence offering the nearest known name, or all of them when none is near."""
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), folded, n=1)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from {listing(known, limit=20)}."


def flag_suggestion(name: str, known: Collection[str], otherwise: str) -> str:
    """The same for a flag or a keyword, of which there are too many to list or to guess among."""
    bare = {each.lstrip("-"): each for each in known}
    wanted = name.lstrip("-").casefold()
    longer = [each for each in bare if f"_{wanted}_" in f"_{each}_" and len(wanted) > 3]
    nearest = get_close_matches(wanted, bare, n=1, cutoff=0.82) or (
        longer if len(longer) == 1 else []
    )
    return f"Did you mean {bare[nearest[0]]!r}?" if nearest else otherwise


@contextmanager
def naming_full_disk(path: str) -> Iterator[None]:
    """A failed write does not say which file it was for."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK:
            error.filename = path
        raise
