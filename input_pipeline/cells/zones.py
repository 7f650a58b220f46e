"""Time zones by name, and the zone that a cell states."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.ops import ARRAYS, CellOps
from utils.arrays import Array, T

# CST and PST are North America's, as in e-mail, and BST is Britain's. IST could be any of three.
_NAMES = {
    "-10": "hst", "-09": "akst", "-08": "pst|akdt", "-07": "mst|pdt", "-06": "cst|mdt",
    "-05": "est|cdt", "-04": "edt", "+00": "wet", "+01": "cet|bst|west|mez", "+02": "cest|eet|mesz",
    "+03": "eest|msk", "+08": "sgt|hkt|awst", "+09": "jst|kst", "+10": "aest", "+11": "aedt",
    "+12": "nzst", "+13": "nzdt",
}  # fmt: skip
NAME = f"(?:{'|'.join(_NAMES.values())})"
SHORT_OFFSET = r"(?:gmt|utc)([+-])(\d(?::\d\d)?)"
_AFTER_TIME = r"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]\.?m\.?)? ?"
_STATED = rf"{_AFTER_TIME}(?P<zone>(?:z|utc|gmt)?(?:[+-]\d\d?:?\d?\d?)?|{NAME})(?: \d{{4}}|\[.*)?$"


def with_offsets(ops: CellOps[T], text: T) -> T:
    """Lower-case texts, with an offset in place of a zone's name at the end."""
    for offset, names in _NAMES.items():
        text = ops.replace(text, rf"\b(?:{names})$", offset)
    return ops.replace(text, f"{SHORT_OFFSET}$", r"\10\2")


def stated_zones(texts: pa.Array) -> Array:
    """The seconds that each text's zone is ahead of UTC. NaN if it states none."""
    zones = pc.extract_regex(texts, _STATED).flatten()[0].fill_null("").dictionary_encode()
    offsets = with_offsets(ARRAYS, pc.utf8_lower(zones.dictionary)).tolist()
    return np.array([_seconds(offset) for offset in offsets], np.float64)[zones.indices.to_numpy()]


def _seconds(zone: str) -> float:
    shift = zone.lstrip("zutcgm").replace(":", "")
    minutes = int(shift[1:3] or 0) * 60 + int(shift[3:] or 0)
    return np.nan if not zone else minutes * (-60 if shift[:1] == "-" else 60)
