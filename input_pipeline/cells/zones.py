"""Time zones by name, and the zone that a cell states."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.date_layouts import SHORT_OFFSET, ZONE_NAME, ZONES
from input_pipeline.ops import ARRAYS, CellOps
from utils.arrays import Array, T

_AFTER_TIME = r"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]\.?m\.?)? ?"
_ZONE = rf"z|(?:utc|gmt)|(?:z|utc|gmt)?[+-]\d\d?:?\d?\d?|{ZONE_NAME}"
# The zone ends the text, but for a year (`10:00 UTC 2024`) or a region (`+01:00[Europe/Paris]`).
_STATED = rf"{_AFTER_TIME}(?P<zone>{_ZONE})(?: \d{{4}}|\[.*)?$"


def with_offsets(ops: CellOps[T], text: T) -> T:
    """Replace a zone's name at the end of each lower-case text with its offset, such as `+01`."""
    for offset, names in ZONES.items():
        text = ops.replace(text, rf"\b(?:{names})$", offset)
    # `utc+1` becomes `+01`. The replacement is group 1 (the sign), a zero, and group 2.
    return ops.replace(text, f"{SHORT_OFFSET}$", r"\10\2")


def states_zone(texts: pa.Array) -> Array:
    """Tell which texts state a time zone after their time of day."""
    return pc.match_substring_regex(texts, _STATED).to_numpy(zero_copy_only=False)


def stated_zones(texts: pa.Array) -> Array:
    """Return the seconds by which each text's zone is ahead of UTC, or NaN if it states none."""

    def read(zoned: pa.Array) -> Array:
        zones = pc.extract_regex(zoned, _STATED).flatten()[0].dictionary_encode()
        offsets = with_offsets(ARRAYS, pc.utf8_lower(zones.dictionary)).tolist()
        return np.array([_offset_seconds(offset) for offset in offsets])[zones.indices.to_numpy()]

    return ARRAYS.patch(np.full(len(texts), np.nan), states_zone(texts), texts, read)


def _offset_seconds(zone: str) -> float:
    """Convert an offset such as `+05:30`, `utc-03` or `z` to seconds."""
    shift = zone.lstrip("zutcgm").replace(":", "")
    minutes = int(shift[1:3] or 0) * 60 + int(shift[3:] or 0)
    return minutes * (-60 if shift[:1] == "-" else 60)
