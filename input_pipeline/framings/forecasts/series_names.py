"""The names of series, each of which joins a cell of every `--group_column`.

A name's *parts* are those cells, and `NAME_SEPARATOR` stands between them. With one group column,
the name is just its cell. `Cells` hold a column as distinct `texts`, and each row's index among
those as `codes`.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.categories.matching import folded
from input_pipeline.cells.categories import canonical
from input_pipeline.framings.forecasts.spec import NAME_SEPARATOR, ForecastSpec
from input_pipeline.labels.target import numbers_first
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from utils.arrays import Array


def joined_names(columns: Sequence[Cells]) -> Cells:
    """Return each row's series' name, from its cells in the group columns."""
    if len(columns) == 1:
        return Cells(columns[0].texts, columns[0].codes)
    parts = [pc.replace_substring(x.texts, NAME_SEPARATOR, " ").take(x.codes) for x in columns]
    return Cells.of(pc.binary_join_element_wise(*parts, NAME_SEPARATOR))


def name_parts(spec: ForecastSpec, names: Sequence[str] | Array) -> dict[str, Array]:
    """Split names into their parts, as an array of texts for each group column."""
    if len(spec.group_columns) <= 1:
        return {column: np.asarray(names, object) for column in spec.group_columns}
    parts = pc.split_pattern(pa.array(names, pa.string()), NAME_SEPARATOR).flatten()
    by_name = parts.to_numpy(zero_copy_only=False).reshape(-1, len(spec.group_columns))
    return dict(zip(spec.group_columns, by_name.T, strict=True))


def series_keys(names: list[str]) -> Array:
    """Hash series' names, alike for 7 and 7.0 and for any spacing or Unicode form of a part."""
    split = pc.split_pattern(pa.array(names, pa.string()), NAME_SEPARATOR)
    parts = [folded(part, keep_case=True) for part in split.flatten().to_pylist()]
    texts = canonical(ARRAYS, pa.array(parts, pa.string()), "code")
    by_name = pa.ListArray.from_arrays(split.offsets, texts)
    return ARRAYS.fingerprint(pc.binary_join(by_name, NAME_SEPARATOR))


def natural_order(name: str) -> list[tuple[float, str]]:
    """Return a key that sorts names part by part, with numbers first and by their value."""
    return [numbers_first(part) for part in name.split(NAME_SEPARATOR)]
