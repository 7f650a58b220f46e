"""The summary of a column that came as numbers or times, made without spelling them all."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow.compute as pc

from input_pipeline.cells import numbers
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.summary import CellExample, ColumnSummary
from input_pipeline.reading.block import Block
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.sketches import COUNTED_TEXTS, Commonest, Distinct, Spread

_LEAST_LONG_CODE = 1e15


def typed_summary(block: Block, cells: TypedCells, most_counted: int) -> ColumnSummary:
    values, counts, is_numeric = cells.numbers, cells.counts(), cells.kind == "numeric"
    filled, tallies, examples = ~np.isnan(values), Counter[str](), {}
    traits = {"empty": ~filled, "marked": ~filled, "words": filled}
    traits |= {"not datetime" if is_numeric else "not numeric": filled}
    traits |= {"infinite": np.abs(values) >= numbers.LARGEST, "zoned": filled & cells.is_zoned}
    traits |= {"in seconds": filled & cells.is_clock}
    if cells.is_zoned:
        wall_clock = TypedCells(pc.local_timestamp(cells.distinct), cells.codes, None).numbers
        offsets = np.round(wall_clock - values)
        traits |= {f"offset {x:.0f}": offsets == x for x in np.unique(offsets[filled])}
    keys = values.view(np.int64)
    if is_numeric and (is_long := np.abs(values) >= _LEAST_LONG_CODE).any():
        traits["long code"] = is_long & ARRAYS.matches(cells.texts, numbers.LONG_CODE)
        keys = np.where(traits["long code"], ARRAYS.fingerprint(cells.texts), keys)
    for trait, marks in traits.items():
        if count := int(counts[marks].sum()):
            row = int(marks[cells.codes].argmax())
            (text,) = cells.at(cells.codes[[row]].astype(np.intp)).to_pylist()
            tallies[trait], examples[trait] = count, CellExample(text, partial(block.place, row))
    if tallies["long code"]:
        most_counted = COUNTED_TEXTS
    present = np.flatnonzero(filled & (counts > 0))
    top = np.sort(present[np.argsort(-counts[present], kind="stable")[:most_counted]])
    commonest = Commonest.of(cells.at(top), counts[top], complete=len(top) == len(present))
    own, none = (
        Spread.of(numbers.usable(ARRAYS, values, []), counts),
        Spread.of(values[:0], counts[:0]),
    )
    spreads = ((own, own), (none, none)) if is_numeric else ((none, none), (own, own))
    return ColumnSummary(tallies, examples, commonest, Distinct.of(keys[present]), *spreads)
