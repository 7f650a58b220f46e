"""Summarising a column that came as numbers or times, without turning them all into text."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from input_pipeline.cells import numbers
from input_pipeline.decoding.cell_example import CellExample
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.summary import ColumnSummary
from input_pipeline.reading.block import Block
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.sketches import COUNTED_TEXTS, Commonest, Distinct, Spread

_LEAST_LONG_CODE = 1e15  # Smaller numbers have no more digits than a float holds.


def typed_summary(block: Block, name: str, cells: TypedCells, max_texts: int) -> ColumnSummary:
    """Summarise the block's column `name`, listing up to `max_texts` of its commonest values.

    A block is a batch of rows. `cells` holds the column's distinct values, and each row's `codes`
    index into them. The summary counts the cells that have each *trait*, as `summary.py` lists
    them. For example, a `gap` is a missing value, and a `long code` has more digits than a float
    holds.
    """
    values, counts, is_numeric = cells.numbers, cells.counts(), cells.kind == "numeric"
    filled = ~np.isnan(values)
    traits = {"empty": ~filled, "gap": ~filled, "words": filled}
    traits["not datetime" if is_numeric else "not numeric"] = filled
    traits["infinite"] = np.abs(values) >= numbers.LARGEST
    traits["in seconds"] = filled & cells.is_clock
    if cells.is_zoned:
        wall_clock = TypedCells(pc.local_timestamp(cells.distinct), cells.codes, None).numbers
        offsets = np.round(wall_clock - values)
        traits["zoned"] = filled
        traits |= {f"offset {x:.0f}": offsets == x for x in np.unique(offsets[filled])}
    keys = values.view(np.int64)
    if is_numeric and (is_long := np.abs(values) >= _LEAST_LONG_CODE).any():
        traits["long code"] = is_long & ARRAYS.matches(cells.texts, numbers.LONG_CODE)
        keys = np.where(traits["long code"], ARRAYS.fingerprint(cells.texts), keys)

    tallies, examples = Counter[str](), {}
    for trait, has_trait in traits.items():
        if count := int(counts[has_trait].sum()):
            tallies[trait] = count
            examples[trait] = CellExample.of(block, name, int(has_trait[cells.codes].argmax()))
    if tallies["long code"]:
        max_texts = COUNTED_TEXTS
    present = np.flatnonzero(filled & (counts > 0))
    top = np.sort(present[np.argsort(-counts[present], kind="stable")[:max_texts]])
    commonest = Commonest.of(cells.at(top), counts[top], complete=len(top) == len(present))
    distinct = Distinct.of(keys[present])
    spread = Spread.of(numbers.usable(ARRAYS, values, []), counts)
    empty = Spread.of(values[:0], counts[:0])
    amounts, dates = (spread, empty) if is_numeric else (empty, spread)
    # A summary has a spread for each decimal mark and date order. Typed values read only one way.
    return ColumnSummary(
        block.rows, tallies, examples, commonest, distinct, (amounts, amounts), (dates, dates)
    )
