"""RealMLP on all the rows of a table on disk: the usual training, with another feed of batches.

The table is too large for memory, which holds only a *sample* of its rows. Training runs in
*cycles*, in each of which the learning rate rises and falls. A *call* is one run of the compiled
training function, which takes up to `STEPS_PER_CALL` steps.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.learners.all_rows.features import StreamedFeatures
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.contract import FamilyLearner
from models.learners.fold_data import FoldData
from models.learners.plain_features import PLAIN_LEVELS
from models.learners.realmlp import RealMlpTraining
from models.learners.realmlp_feed import BATCH_SIZE
from models.learners.realmlp_steps import STEPS_PER_CALL
from models.nodes.scaler import Scaler
from utils.arrays import Array
from utils.tensorflow import tf

_ROWS_PER_LEVEL = 100  # A column may keep one category for every so many of the table's rows.
# The batch doubles for as long as an epoch keeps so many steps, up to this size.
_STEPS_PER_EPOCH, _LARGEST_BATCH = 4000, 1024
_FEWEST_EPOCHS = 15  # The first cycle gets a fifteenth of them, and so may take a whole epoch.


class StreamedRealMlp(FamilyLearner):
    """RealMLP on all rows.

    The settings are those that suited the sample. The table has `growth` times as many rows, so the
    epochs are divided by that, and the dropout and the weight decay by its square root.
    """

    def start(self, data: FoldData, head: Supervised, seed: int) -> RealMlpTraining:
        source, settings = data.shared(TrainingRows), self.settings
        epochs = settings["epochs"] / source.growth
        changes = {name: settings[name] / math.sqrt(source.growth) for name in ("dropout", "decay")}
        changes["epochs"] = max(_FEWEST_EPOCHS, epochs)
        if source.stream.seconds == math.inf and "cycles" not in settings:
            # No clock will end the training, so it gets two short cycles. "cycles" has their
            # lengths in epochs, and a "stop" of 1 runs the last one to its end.
            changes |= {"cycles": [max(1, epochs / 8), max(2, epochs / 4)], "stop": 1}
        feed = _StreamedFeed(data, head, seed, self.generated)
        random = np.random.default_rng(data.seed)
        return RealMlpTraining(settings | changes, data, head, feed, random)


class _StreamedFeed:
    """The `RealMlpFeed` of a table on disk. A thread encodes the next rows while the steps run."""

    streams = True

    def __init__(self, data: FoldData, head: Supervised, seed: int, generated: bool) -> None:
        self._source = source = data.shared(TrainingRows)
        levels = max(PLAIN_LEVELS, source.count // _ROWS_PER_LEVEL)
        self._encoder = encoder = StreamedFeatures(data, generated=generated, levels=levels)
        self._values, self._head, self._cursor = data.values, head, source.endless(seed)
        self.features, self.rows = encoder.node, source.count
        self.scaler = Scaler.of(encoder.out_of_fold(source.sample()), encoder.sizes)
        self.columns = np.arange(self.scaler.width, dtype=np.int32)[None]
        doublings = max(1, source.count // (_STEPS_PER_EPOCH * BATCH_SIZE)).bit_length() - 1
        self.batch_size = min(BATCH_SIZE * 2**doublings, _LARGEST_BATCH, source.count)
        self._held = self._encode_next()  # The encoded rows that no step has used yet.
        self._thread = ThreadPoolExecutor(1)
        self._next = self._thread.submit(self._encode_next)

    def batches(self, count: int) -> tuple[tuple[tf.Tensor, ...], Array]:
        """Return a whole call's rows, so that shapes never change, but use up `count` batches.

        Returns:
            The rows' inputs, targets and weights. Then each batch's positions among those rows, as
            `[STEPS_PER_CALL, 1, batch size]`. The middle axis is that of the single fold.
        """
        whole = STEPS_PER_CALL * self.batch_size
        if len(self._held[0]) < whole:
            pairs = zip(self._held, self._next.result(), strict=True)
            self._held = [np.concatenate(pair) for pair in pairs]
            self._next = self._thread.submit(self._encode_next)
        inputs, targets, weights = (array[:whole] for array in self._held)
        self._held = [array[count * self.batch_size :] for array in self._held]
        rows = np.arange(whole, dtype=np.int32).reshape(STEPS_PER_CALL, 1, self.batch_size)
        return tuple(map(tf.constant, (inputs[None], targets, weights))), rows

    def inputs_at(self, rows: Array) -> Array:
        """Return the `[1, columns, rows]` inputs at `[1, rows]` positions of the sample."""
        scaled = self.scaler(ARRAYS, self._encoder.served(self._values.take(rows[0])))
        return np.ascontiguousarray(scaled.T[None])

    def _encode_next(self) -> list[Array]:
        """Return the inputs, targets and weights of the next call's rows."""
        rows = self._cursor.take(STEPS_PER_CALL * self.batch_size)
        inputs = self.scaler(ARRAYS, self._encoder.out_of_fold(rows))
        return [inputs, self._head.targets(rows.labels), self._source.weights(rows)]
