"""Refusing a link whose keys match almost nothing, which means a wrong column or other spellings.

Few of a parent's keys may match where events are rare, and few of a child's where the parent is a
sample. Only both together are a fault.

The *child* is a related table, and the *parent* is the table that its key links it to.
"""

from input_pipeline.framings.related.database import KeyCounts
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.spec import RelatedTable
from utils.errors import InputError

_LEAST_SHARE = 0.05  # Of either side's distinct keys.
# A wrong column of a few small numbers, such as a quantity, matches as many keys by chance.
_KEYS_BY_CHANCE = 20
# Rows to score may be a few new customers, who rightly have no related rows. They are judged only
# if they have so many keys, and training's matched at least this often.
_FEWEST_KEYS_JUDGED = 50
_USUAL_SHARE = 0.5


def matched_share(counts: KeyCounts) -> float:
    """Return the share of the parent's keys that the child has too."""
    return counts.shared / max(1, counts.parent)


def require_match_in_training(table: RelatedTable, counts: KeyCounts) -> None:
    """Refuse a training table if few of its keys match, and few of its parent's too."""
    child_matches = counts.shared >= max(_KEYS_BY_CHANCE, _LEAST_SHARE * counts.child)
    if matched_share(counts) < _LEAST_SHARE and not child_matches:
        raise InputError(f"{_mismatch(table, counts)} Check key= and parent_key=.")


def require_match_in_new_rows(table: RelatedTable, counts: KeyCounts) -> None:
    """Refuse rows to score whose keys hardly match, although most did in training."""
    is_judged = counts.parent >= _FEWEST_KEYS_JUDGED and table.matched_share >= _USUAL_SHARE
    if is_judged and counts.shared < _LEAST_SHARE * min(counts.parent, counts.child):
        raise InputError(
            f"{_mismatch(table, counts)} In training, {table.matched_share:.0%} were. Spell the "
            "keys alike. If these truly have no related rows, give a table with only its header."
        )


def _mismatch(table: RelatedTable, counts: KeyCounts) -> str:
    """Return the start of the message for keys that do not match."""
    parent = "the main table" if table.parent == MAIN_TABLE else repr(table.parent)
    return (
        f"--related {table.name}: the key {table.key!r} matches almost nothing. Of the "
        f"{counts.parent:,} values of {table.parent_key!r} in {parent}, {counts.shared:,} are "
        f"among its {counts.child:,}."
    )
