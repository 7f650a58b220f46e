"""The processes that train one model together. Alone, a process needs no TensorFlow for this."""

from typing import Any

import numpy as np

from utils.arrays import Array


class Team:
    """One process on one device. In a larger team, every member must make the same calls."""

    rank = 0
    size = 1
    devices: tuple[str | None, ...] = (None,)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    @property
    def replicas(self) -> int:
        """The devices of all members."""
        return self.size * len(self.devices)

    def all_gather(self, *numbers: float) -> Array:
        """`[members, numbers]`, the chief's first."""
        return np.array([numbers], np.float64)

    def broadcast(
        self, facts: dict[str, Any], arrays: list[Any]
    ) -> tuple[dict[str, Any], list[Any]]:
        """The chief's."""
        return facts, arrays

    def mean(self, tensors: list[Any]) -> Any:
        """Over all replicas, from one tensor for each of this member's devices."""
        return tensors[0]
