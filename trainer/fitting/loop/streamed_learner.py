"""A network of `--candidates` on all rows."""

from dataclasses import dataclass, replace

from input_pipeline.features.encoder import Encoding
from models.heads.base import Supervised
from models.learners.all_rows.training_rows import Cursor, TrainingRows
from models.learners.contract import Progress, TimeBudget
from models.learners.fold_data import FoldData
from trainer.fitting.loop.learner import NetworkLearner, NetworkTraining, built_networks
from trainer.job.distribution.team import Team
from utils.arrays import Arrays


@dataclass(frozen=True)
class StreamedNetwork(NetworkLearner):
    def start(self, data: FoldData, head: Supervised, seed: int) -> NetworkTraining:
        networks = built_networks(self.name, self.fixed_options, data, head, Team())
        epochs = _Epochs(data, head, networks[0].encoder)
        return _Training(networks, self.fixed_options, data, head, epochs=epochs)


class _Training(NetworkTraining):
    def advance(self, budget: TimeBudget) -> Progress:
        progress = super().advance(budget)
        seen = progress.settings["steps"] * self.loops[0].plan.rows_a_step
        return replace(progress, rows=min(self.rows, seen))


class _Epochs:
    """Rows are read in turn, and each epoch has an order of its own."""

    def __init__(self, data: FoldData, head: Supervised, encoder: Encoding) -> None:
        self._source, self._head, self._encoder = data.shared(TrainingRows), head, encoder
        self.rows = self._source.count
        self._cursor: Cursor = self._source.endless(0)

    def read(self, epoch: int, start: int, most: int) -> Arrays:
        """A loop looks at the very first row to learn the shapes, which must use none up."""
        looks = (epoch, start, most) == (0, 0, 1)
        cursor = self._source.endless(0) if looks else self._cursor
        rows = cursor.take(min(most, self.rows - start))
        labels = {"targets": self._head.targets(rows.labels), "weights": self._source.weights(rows)}
        return self._encoder.arrays(rows.values.whole()) | labels
