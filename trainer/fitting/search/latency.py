"""`--max_latency_ms`: which ensembles of a search's models answer one CSV line quickly enough.

A trial is one candidate of the search with its results, and a `Node` is a model or a part of one.
"""

import time
from collections.abc import Callable

import numpy as np

from input_pipeline.nodes import Inputs, Node
from models.learners.fold_data import FoldData
from models.model import FittedModel
from models.nodes.ensemble import Linked
from trainer.export.description import sample_lines
from trainer.export.signatures import SignatureBuilder
from trainer.fitting.search.trials import Trial
from utils.arrays import T
from utils.tensorflow import tf

_CALLS = 40  # A model's latency is the median of so many calls.


class Idle(Node):
    """A model that costs nothing, yet depends on its inputs, so that reading them is not pruned.

    Timing it shows how long it takes just to read a line. `units` is the width of its output.
    """

    units: int

    def __call__(self, inputs: Inputs[T]) -> T:
        values = inputs.values
        sizes = [tf.size(part) for part in (values.numbers, values.categories, *values.texts)]
        return tf.fill([1, self.units], tf.cast(sum(sizes), tf.float32))


class Latency:
    """Measures models against a `limit` in milliseconds. `member` returns a trial's model.

    Each member is timed alone. Their sum errs high, since members share their features.
    """

    def __init__(self, data: FoldData, member: Callable[[Trial], Node], limit: float) -> None:
        self._data, self._member, self.limit = data, member, limit
        self._alone: dict[tuple[int, float], float] = {}
        self._reading = self._milliseconds(Linked(Idle(data.supervised.units), data.head))

    def alone(self, trial: Trial) -> float:
        """Return the milliseconds that a trial's model takes to read and answer one line."""
        key = trial.number, trial.seconds  # Further training changes the model.
        if key not in self._alone:
            self._alone[key] = self._milliseconds(self._member(trial))
        return self._alone[key]

    def fits(self, members: list[Trial]) -> bool:
        """Tell whether these members together, reading the line once, keep to the limit."""
        answering = sum(max(0, self.alone(member) - self._reading) for member in members)
        return self._reading + answering <= self.limit

    def _milliseconds(self, body: Node) -> float:
        """Build an export's `csv` signature around this model, and time it on a made-up line."""
        schema, times = self._data.source, []
        signature = SignatureBuilder(FittedModel(schema, self._data.head, body)).csv_signature(
            labelled=False
        )
        request = {"csv_row": tf.constant([sample_lines(schema)])}
        for _ in range(_CALLS):
            began = time.perf_counter()
            signature(request)
            times.append(time.perf_counter() - began)
        return 1000 * float(np.median(times))
