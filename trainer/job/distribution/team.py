"""The processes that train one model together. A team of one needs no TensorFlow."""

from typing import Any

import numpy as np

from utils.arrays import Array


class Team:
    """A team of one process on one device, and the base of larger teams.

    In a larger team, every member must make the same calls in the same order.

    Attributes:
        rank: This process's number in the team. The *chief*, which leads the job, has 0.
        size: How many processes the team has.
        devices: The names of this process's devices. None stands for the default one.
    """

    rank = 0
    size = 1
    devices: tuple[str | None, ...] = (None,)

    @property
    def is_chief(self) -> bool:
        return self.rank == 0

    @property
    def replicas(self) -> int:
        """How many devices all members have together."""
        return self.size * len(self.devices)

    def all_gather(self, *numbers: float) -> Array:
        """Return every member's numbers as `[members, numbers]`. It waits for all members."""
        return np.array([numbers], np.float64)

    def broadcast(
        self, facts: dict[str, Any], arrays: list[Any]
    ) -> tuple[dict[str, Any], list[Any]]:
        """Return the chief's JSON values and arrays. What the others pass is ignored."""
        return facts, arrays

    def mean(self, tensors: list[Any]) -> Any:
        """Return the mean over all members' devices, given a tensor for each of this member's."""
        return tensors[0]
