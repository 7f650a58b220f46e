"""The plain features: category ids, numbers, parts of dates, and counts of a text's characters.

They are fitted without labels. The others are *generated*: see `matrices.py`.
"""

import numpy as np

from input_pipeline.features.categorical import Categorical
from input_pipeline.features.numeric import Datetime
from input_pipeline.features.text import Characters
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.values import Values
from models.learners.fold_data import FoldData
from models.nodes.features import PlainFeatures
from utils.arrays import Array

PLAIN_LEVELS = 250  # The most levels that a category keeps among the plain features.
_ROWS_PER_BATCH = 8192  # Bounds the memory that computing features takes.


def plain_matrix(data: FoldData) -> tuple[PlainFeatures, Array]:
    """Return the node that computes the plain features, and their values for every row.

    If the target's earlier values are inputs, the time column's raw value is replaced by 0, and
    only its calendar parts remain. A model would use the raw time to memorise particular periods,
    and the earlier values already show how high the target runs.
    """
    schema = data.schema
    numbers = schema.features("numeric", "datetime")
    hidden = schema.ordering_columns.time_column if schema.framing.sees_past_labels else None
    factors = np.array([0.0 if column.name == hidden else 1.0 for column in numbers], np.float64)
    plain = PlainFeatures(
        Categorical.of(schema.features("categorical"), PLAIN_LEVELS),
        factors,  # Each number is multiplied by its factor.
        [Characters.of(index, column) for index, column in enumerate(schema.features("text"))],
        Datetime.of(numbers),
    )
    return plain, feature_matrix(plain, data.values)


def feature_matrix(features: Node, values: Values) -> Array:
    """Compute the `[rows, columns]` features of these rows, batch by batch."""
    batches = values.batches(_ROWS_PER_BATCH)
    return np.concatenate([features(Inputs(ARRAYS, batch)) for batch in batches])
