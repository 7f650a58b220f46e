"""RealMLP from the stream."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.all_rows.features import StreamedFeatures
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.feature_choice import PLAIN_LEVELS
from models.learners.fold_data import FoldData
from models.learners.realmlp import RealMlpTraining
from models.learners.realmlp_feed import BATCH
from models.learners.realmlp_steps import STEPS_A_CALL
from models.nodes.scaler import Scaler
from utils.arrays import Array
from utils.tensorflow import tf

_ROWS_A_LEVEL = 100
_STEPS_AN_EPOCH, _LARGEST_BATCH = 4000, 1024
_TIMED_EPOCHS = 15  # So that the first cycle may take a whole one.


@dataclass(frozen=True)
class StreamedRealMlp:
    """The learner of RealMLP on all rows.

    `settings` are those that suited the sample. More rows need less regularising.
    """

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_Training":
        source, settings = data.shared(TrainingRows), self.settings
        epochs = settings["epochs"] / source.growth
        changes = {name: settings[name] / math.sqrt(source.growth) for name in ("dropout", "decay")}
        changes["epochs"] = max(_TIMED_EPOCHS, epochs)
        if source.stream.seconds == math.inf and "cycles" not in settings:
            changes |= {"cycles": [max(1, epochs / 8), max(2, epochs / 4)], "stop": 1}
        feed, random = _Feed(data, head, seed, self.generated), np.random.default_rng(data.seed)
        return _Training(settings | changes, data, head, feed, random)


class _Training(RealMlpTraining):
    def advance(self, budget: TimeBudget) -> Progress:
        progress = super().advance(budget)
        return replace(progress, rows=min(self._feed.rows, self.best_steps * self._feed.size))


class _Feed:
    """Encodes the next rows on a thread of its own, while the steps run."""

    def __init__(self, data: FoldData, head: Supervised, seed: int, generated: bool) -> None:
        self._source = source = data.shared(TrainingRows)
        levels = max(PLAIN_LEVELS, source.count // _ROWS_A_LEVEL)
        self._encoder = encoder = StreamedFeatures(data, generated=generated, levels=levels)
        self._values, self._head, self._cursor = data.values, head, source.endless(seed)
        self.features, self.rows = encoder.node, source.count
        self.scaler = Scaler.of(encoder.learned(source.some()), encoder.sizes)
        self.columns = np.arange(self.scaler.width, dtype=np.int32)[None]
        doublings = max(1, source.count // (_STEPS_AN_EPOCH * BATCH)).bit_length() - 1
        self.size = min(BATCH << doublings, _LARGEST_BATCH, source.count)
        self._held, self._thread = self._encoded(), ThreadPoolExecutor(1)
        self._next = self._thread.submit(self._encoded)

    def batches(self, count: int) -> tuple[tuple[tf.Tensor, ...], Array]:
        """The tensors and row numbers for the next steps.

        Always a whole call's rows, of which only `count` batches are used up.
        """
        whole = STEPS_A_CALL * self.size
        if len(self._held[0]) < whole:
            pairs = zip(self._held, self._next.result(), strict=True)
            self._held = [np.concatenate(pair) for pair in pairs]
            self._next = self._thread.submit(self._encoded)
        inputs, targets, weights = (array[:whole] for array in self._held)
        self._held = [array[count * self.size :] for array in self._held]
        rows = np.arange(whole, dtype=np.int32).reshape(STEPS_A_CALL, 1, self.size)
        return tuple(map(tf.constant, (inputs[None], targets, weights))), rows

    def at(self, rows: Array) -> Array:
        scaled = self.scaler(ARRAYS, self._encoder.served(self._values.take(rows[0])))
        return np.ascontiguousarray(scaled.T[None])

    def _encoded(self) -> list[Array]:
        rows = self._cursor.take(STEPS_A_CALL * self.size)
        inputs = self.scaler(ARRAYS, self._encoder.learned(rows))
        return [inputs, self._head.targets(rows.labels), self._source.weights(rows)]
