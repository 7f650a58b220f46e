"""What keeps a learner's outputs monotone in some columns.

A constrained column reaches a learner once, as itself: no bucket, code, calendar part or pair is
made of it. (Those are the usual derived features: a quantile bucket, a whole number taken as a
category, a part of a date such as its month, and a cross of two columns.) The learner then only has
to constrain that one feature. Directions are 1 for increasing, -1 for decreasing and 0 for free.
"""

from collections.abc import Mapping

import numpy as np

from input_pipeline.schema import Schema
from utils.arrays import Array

# Codes need a whole number, and buckets and calendar parts need quantiles.
_BARE_NUMBER = {"kind": "numeric", "whole": False, "quantiles": []}


def with_bare_numbers(schema: Schema, directions: Mapping[str, int]) -> Schema:
    """Return a schema whose constrained columns call for no buckets, codes or calendar parts."""
    if not directions:
        return schema
    columns = [
        column.model_copy(update=_BARE_NUMBER) if column.name in directions else column
        for column in schema.columns
    ]
    return schema.model_copy(update={"columns": columns})


def lightgbm_constraints(directions: Array, first: int, width: int) -> dict[str, object]:
    """Return LightGBM's monotone settings for a matrix of `width` features.

    `directions` has an entry for each numeric or date column. Those columns lie side by side in the
    matrix from the index `first` on, and all other features are free.
    """
    if not directions.any():
        return {}
    by_feature = np.pad(directions, (first, width - first - len(directions)))
    return {
        "monotone_constraints": by_feature.tolist(),
        # The other methods let a row with a missing value move the wrong way.
        "monotone_constraints_method": "basic",
    }
