"""Keys as users mean them: `7`, `7.0`, `007` and the number 7 all link the same rows.

A key is held as the fingerprint of its plain spelling. Case always matters, as in a database.
"""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.missing import without_markers
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.values import iso_dates
from utils.arrays import Array

NO_KEY = -1  # It links no rows. No fingerprint is negative.

# What programs write for a missing key. `NA` is not among them, since it is also Namibia.
MISSING_KEY = r"|NaN|nan|NULL|null|None|<NA>|NaT|\\N|#N/A"
# A whole number that has been through a float, such as 1.2e+07. An id such as 12e5 has no sign.
FLOAT_KEY = r"-?\d(\.\d+)?[eE]\+\d\d?"
# A whole number as a spreadsheet may show it, such as 1,000. That must not become the key 1.
GROUPED_KEY = r"[1-9]\d{0,2}(,\d{3})+"
# Each of these is a pattern and its replacement. The first drops the `.0` of `7.0`.
TRAILING_ZEROS = r"^(-?\d+)[.,]0*$", r"\1"
LEADING_ZEROS = r"^0+(\d+)$", r"\1"


def read_keys(reader: BlockReader, name: str, *, are_dates: bool, zeros_matter: bool) -> Array:
    """Return the key of each of a block's rows, from the column with this name.

    A *block* is a run of rows that is read from a file at once. A row without a key gets `NO_KEY`.
    `are_dates` says that the keys are compared as dates, and `zeros_matter` that `007` and `7` are
    different keys.
    """
    cells = reader.block.columns[name]
    if are_dates:
        texts = pa.array(iso_dates(reader.distinct(reader.schema.named(name)), "us"))
    else:
        texts = without_markers(ARRAYS, cells.texts, reader.schema.na_values)
        texts = plain_spellings(texts, zeros_matter=zeros_matter)
    is_missing = pc.equal(texts, "").to_numpy(zero_copy_only=False)
    return np.where(is_missing, NO_KEY, ARRAYS.fingerprint(texts))[cells.codes]


def plain_spellings(texts: pa.StringArray, *, zeros_matter: bool) -> pa.StringArray:
    """Return one spelling for all the ways of writing a key. A missing key becomes empty."""
    # Most keys are plain digits, and need none of the slower rules.
    needs_rules = pc.or_(pc.invert(pc.ascii_is_decimal(texts)), pc.starts_with(texts, "0"))
    irregular = texts.filter(needs_rules)
    if not len(irregular):
        return texts
    irregular = pc.if_else(ARRAYS.matches(irregular, MISSING_KEY), "", irregular)
    is_float = pa.array(ARRAYS.matches(irregular, FLOAT_KEY))
    in_full = [f"{Decimal(text):f}" for text in irregular.filter(is_float).to_pylist()]
    irregular = pc.replace_with_mask(irregular, is_float, pa.array(in_full, pa.string()))
    irregular = pc.if_else(
        ARRAYS.matches(irregular, GROUPED_KEY), pc.replace_substring(irregular, ",", ""), irregular
    )
    irregular = ARRAYS.replace(irregular, *TRAILING_ZEROS)
    if not zeros_matter:
        irregular = ARRAYS.replace(irregular, *LEADING_ZEROS)
    return pc.replace_with_mask(texts, needs_rules, irregular)


def differ_only_in_zeros(texts: pa.StringArray) -> bool:
    """Tell whether some of these keys differ only in their leading zeros, as `7` and `007` do."""
    with_zeros = pc.count_distinct(plain_spellings(texts, zeros_matter=True))
    return with_zeros != pc.count_distinct(plain_spellings(texts, zeros_matter=False))
