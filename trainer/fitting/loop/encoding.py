"""A network's training rows as arrays: in memory, or streamed from disk when they do not fit.

Each member of a team of n gets every n-th row.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from input_pipeline.decoding.row_reader import RowReader
from input_pipeline.features.encoder import Encoding, encoded_rows
from input_pipeline.labels.balance import resampled
from input_pipeline.rows import Rows
from models.heads.base import Head
from models.learners.fold_data import FoldData
from trainer.fitting.loop.feed import Epochs, InMemory
from trainer.fitting.loop.shards import OnDisk
from trainer.job.distribution.team import Team
from trainer.job.run import Run
from trainer.loading.data import Data
from utils import storage
from utils.arrays import Array, Arrays
from utils.errors import naming_full_disk
from utils.log import logger

# Blocks and chunks set the order of the rows. They follow the capacity, which a resumed job keeps.
_BYTES_A_CHUNK_ROW = 100
_LARGEST_BLOCK, _LARGEST_CHUNK = 8_000_000, 128_000_000


def label_arrays(head: Head, rows: Rows, mean_weight: float, *, weighs_classes: bool) -> Arrays:
    """A batch's `targets`, and its `weights` if it has any: the rows' own, and their classes'."""
    weights = [] if rows.weights is None else [rows.weights / mean_weight]
    if weighs_classes and head.class_factors:
        weights.append(head.class_weights(rows.labels))
    arrays = {"targets": head.targets(rows.labels)}
    return arrays | {"weights": np.prod(weights, axis=0, dtype=np.float32)} if weights else arrays


class _Labels:
    def __init__(self, data: FoldData, head: Head) -> None:
        weights, self._factors = data.plan.rows.weights, head.class_factors * data.resamples
        mean = 1 if weights is None else weights[data.plan.training].mean()
        self.arrays = partial(
            label_arrays, head, mean_weight=mean, weighs_classes=not data.resamples
        )
        self._random = np.random.default_rng([data.seed, 0, 1])

    def drawn(self, labels: Array) -> Array:
        """The positions of an epoch's rows, some of them perhaps several times."""
        return (
            resampled(labels, self._factors, self._random)
            if self._factors
            else np.arange(len(labels))
        )


def in_memory(encoder: Encoding, data: FoldData, head: Head, team: Team) -> list[Epochs]:
    """The epochs of each fold."""
    labels, rows = _Labels(data, head), data.plan.rows
    gather, arrays = rows.values.gatherer(encoder.arrays), labels.arrays(rows)
    shares = (
        x.train[team.rank :: team.size] if team.size <= len(x.train) else x.train
        for x in data.folds
    )
    return [
        InMemory(arrays, data.seed, own[labels.drawn(rows.labels[own])], gather) for own in shares
    ]


@contextmanager
def streamed(encoder: Encoding, data: Data, folds: FoldData, run: Run) -> Iterator[Epochs]:
    """The epochs of all the training table's rows that do not validate."""
    team, job_dir, labels = run.team, run.folder.path, _Labels(folds, folds.head)

    def blocks() -> Iterator[Arrays]:
        reader, offered = RowReader(data.schema, data.target, data.options), 0
        size = min(_LARGEST_BLOCK, data.capacity.rows * len(data.schema.columns))
        for rows, arrays in reader.map(data.tables.training, partial(encoded_rows, encoder), size):
            places, offered = offered + np.arange(len(rows)), offered + len(rows)
            kept = (places % team.size == team.rank) & ~data.plan.holds_out(rows, places)
            chosen = (every := labels.drawn(rows.labels))[kept[every]]
            yield {name: array[chosen] for name, array in (arrays | labels.arrays(rows)).items()}
        data.tables.training.require_unchanged()

    # The file has no name, so even a killed run leaves nothing behind.
    own = team.is_chief and storage.is_local(job_dir)
    folder = storage.absolute(job_dir) if own else tempfile.gettempdir()
    logger.info(f"{data.training_rows:,} rows do not fit in memory, so they stream from disk")
    with tempfile.TemporaryFile(dir=folder) as file:
        chunk_bytes = min(_LARGEST_CHUNK, _BYTES_A_CHUNK_ROW * data.capacity.rows)
        with naming_full_disk(folder):
            epochs = OnDisk(blocks(), file, chunk_bytes, folds.seed)
        yield epochs
