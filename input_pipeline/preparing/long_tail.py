"""`--long_tail`: how many rows each class keeps, and which."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from input_pipeline.labels.target import numbers_first


def quotas(counts: Mapping[str, int], shape: str, ratio: float) -> dict[str, int]:
    """From the commonest class to the rarest."""
    ranked = sorted(counts, key=lambda label: (-counts[label], numbers_first(label)))

    def quota(rank: int) -> int:
        power = rank / max(1, len(ranked) - 1) if shape == "exp" else rank >= len(ranked) // 2
        return max(1, math.floor(counts[ranked[0]] * ratio**power + 1e-9))  # 100 * 0.29 is 28.99...

    return {label: min(counts[label], quota(rank)) for rank, label in enumerate(ranked)}


class Draw:
    """Settled for each class beforehand, so that blocks and shards do not change the choice."""

    def __init__(self, counts: Mapping[str, int], wanted: Mapping[str, int], seed: int) -> None:
        random = np.random.default_rng(seed)
        self._remaining = {label: np.zeros(counts[label], bool) for label in wanted}
        for label, chosen in self._remaining.items():
            chosen[: wanted[label]] = True
            random.shuffle(chosen)

    def next(self, labels: list[str], codes: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Whether each of the following rows is kept."""
        kept, order = np.zeros(len(codes), bool), np.argsort(codes, kind="stable")
        ends = np.bincount(codes, minlength=len(labels)).cumsum()
        for label, rows in zip(labels, np.split(order, ends[:-1]), strict=True):
            if label in self._remaining:
                kept[rows], self._remaining[label] = np.split(self._remaining[label], [len(rows)])
        return kept
