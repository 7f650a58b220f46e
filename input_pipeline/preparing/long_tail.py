"""`--long_tail`, which makes classes imbalanced: how many rows each class keeps, and which."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from input_pipeline.labels.target import numbers_first

_ROUNDING_SLACK = 1e-9  # As a float, 100 * 0.29 is 28.99..., which must not round down to 28.


def quotas(counts: Mapping[str, int], shape: str, ratio: float) -> dict[str, int]:
    """Return how many rows each class keeps, commonest first. `counts` has how many each has now.

    The rarest keeps `ratio` times the rows of the commonest. With the `shape` "exp" the quotas fall
    geometrically, and with "step" the whole rarer half is cut. Each class keeps at least one row.
    """
    ranked = sorted(counts, key=lambda label: (-counts[label], numbers_first(label)))

    def quota(rank: int) -> int:
        if shape == "exp":
            share = ratio ** (rank / max(1, len(ranked) - 1))
        else:
            share = ratio if rank >= len(ranked) // 2 else 1.0
        return max(1, math.floor(counts[ranked[0]] * share + _ROUNDING_SLACK))

    return {label: min(counts[label], quota(rank)) for rank, label in enumerate(ranked)}


class ClassSampler:
    """Draws the `wanted` number of rows at random from each class's `counts`.

    The draw is made beforehand, so that the division into blocks and shards does not change it.
    """

    def __init__(self, counts: Mapping[str, int], wanted: Mapping[str, int], seed: int) -> None:
        random = np.random.default_rng(seed)
        # For each class, whether each of its rows that are still to come is kept.
        self._remaining = {label: np.zeros(counts[label], bool) for label in wanted}
        for label, chosen in self._remaining.items():
            chosen[: wanted[label]] = True
            random.shuffle(chosen)

    def choose(self, labels: list[str], codes: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Mark which of the table's next rows are kept. Row i has the class `labels[codes[i]]`."""
        kept = np.zeros(len(codes), bool)
        order = np.argsort(codes, kind="stable")
        ends = np.bincount(codes, minlength=len(labels)).cumsum()
        for label, rows in zip(labels, np.split(order, ends[:-1]), strict=True):
            if label in self._remaining:
                kept[rows], self._remaining[label] = np.split(self._remaining[label], [len(rows)])
        return kept
