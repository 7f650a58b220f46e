"""Column names: making those of a header unique, and matching other spellings to expected ones."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from input_pipeline.cells.missing import PADDING


def unique_names(cells: Sequence[str]) -> list[str]:
    """Rename blank and repeated names as pandas would: `Unnamed: 0`, `a.1`."""
    names: dict[str, None] = {}  # A set that keeps its order.
    written, copies = set(cells), Counter[str]()
    for index, cell in enumerate(cells):
        name = base = cell or f"Unnamed: {index}"
        while name in names or (name != base and name in written):
            copies[base] += 1
            name = f"{base}.{copies[base]}"
        names[name] = None
    return list(names)


def folded(name: str, *, keep_case: bool = False) -> str:
    """Return the spelling that names share if they differ only in case, spacing or Unicode form."""
    spaced = " ".join(unicodedata.normalize("NFC", name).strip(PADDING).split())
    return spaced if keep_case else spaced.casefold()


def respellings(
    written: Collection[str], expected: Collection[str], *, keep_case: bool = False
) -> dict[str, str]:
    """Map each name `written` in a file that is another spelling of an `expected` one to that one.

    An exact name always wins. A name that fits two expected ones, or shares its fit with another
    written name, is left out.

    >>> respellings(["SHARE", "zip", "AGE"], ["share", "zip", "Age", "age"])
    {'SHARE': 'share'}
    """
    exact = set(written) & set(expected)
    if len(exact) in (len(written), len(expected)):
        return {}
    wanted = _by_folded_name(dict.fromkeys(expected), keep_case)
    return {
        spellings[0]: wanted[key][0]
        for key, spellings in _by_folded_name(written, keep_case).items()
        if len(spellings) == 1 and len(wanted.get(key, ())) == 1 and spellings[0] not in exact
    }


def _by_folded_name(names: Iterable[str], keep_case: bool) -> dict[str, list[str]]:
    groups = defaultdict[str, list[str]](list)
    for name in names:
        groups[folded(name, keep_case=keep_case)].append(name)
    return groups
