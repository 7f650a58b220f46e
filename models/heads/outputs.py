"""The outputs of an export (an exported model), and what the commands that run it make of them.

*Answers* are the export's numeric outputs by name. One of them holds the *estimates*: the
probabilities, the predicted amounts or the distances to the clusters' centres.
"""

import numpy as np
import pyarrow as pa

from input_pipeline.ops import Ops
from input_pipeline.rows import Rows
from utils.arrays import Array, Arrays, T
from utils.metrics import Scored

# The most `drift_signals`. It bounds what an export stores of them, and the drift report's size.
MOST_DRIFT_SIGNALS = 20


class ExportOutputs:
    """The names and the meaning of one task's answers. Nothing here depends on what was learned.

    Attributes:
        names: The names of the answers, that of the estimates first.
        width: About how many numbers answer one row, by which batches are sized.
        scale: How much estimates typically vary, which scales the tolerances for comparing them.
        measures_strangeness: Whether the estimate says how strange a row is. Made-up rows, whose
            columns are independent, then score high and do not stand for typical ones.
    """

    names: tuple[str, ...]
    width: int = 1
    scale: float = 1.0
    measures_strangeness: bool = False

    @property
    def estimates_name(self) -> str:
        """The name of the answer that holds the estimates."""
        return self.names[0]

    def split_by_prefix(self, answers: dict[str, T]) -> dict[str, dict[str, T]]:
        """Group the answers by their target's prefix, and remove the prefix from their names.

        With several targets, each name starts with `TARGET/`. A single target's prefix is empty.
        """
        return {"": {name: answers[name] for name in self.names}}

    def string_outputs(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        """Build the export's string outputs, such as class names, from its numeric ones."""
        return {}

    def prediction_columns(self, answers: Arrays) -> Arrays:
        """Return the columns that `predict` writes for these answers."""
        raise NotImplementedError

    def columns_within_queries(self, predictions: Array, queries: Array) -> Arrays:
        """Return further columns for `predict`, which compare the rows that share a query.

        Both arguments cover a whole table. Only a model whose schema has a query is asked.
        """
        raise NotImplementedError

    def row_keys(self, rows: Rows) -> Arrays:
        """Return the columns that say which row of the user's table each example answers."""
        assert rows.sources is not None
        return {"row": rows.sources}

    def backtests(self, rows: Rows, answers: Arrays) -> pa.Table | None:
        """Return the table of a job's `backtests.csv`, or None if the task validates otherwise.

        A backtest predicts a series' later steps from its earlier ones. `rows` are the validation
        examples, and `answers` are the model's for them.
        """
        return None

    def estimate_to_explain(self, answers: Arrays) -> tuple[Array, Array | None]:
        """Return the index of the estimate that `explain` explains in each row, and its name.

        Both arrays are `[rows]`. The names, such as class names, are None where a row has only one
        estimate, as it has by default.
        """
        return np.zeros(len(answers[self.estimates_name]), np.int64), None

    def effect_size(self, changes: Array) -> Array:
        """Reduce the absolute changes of a row's estimates, on the last axis, to one number."""
        return changes.mean(axis=-1)

    def drift_signals(self, answers: Arrays) -> Arrays:
        """Return a few named numbers for each row, whose distributions show if answers drift."""
        return {"prediction": answers[self.estimates_name].ravel()}

    def typical_error(self, scored: Scored) -> float:
        """Return the mean distance of the `drift_signals` from the truth on these rows."""
        return scored.mean(np.abs(scored.labels - scored.estimates))
