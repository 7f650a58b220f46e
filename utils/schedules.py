"""Learning-rate schedules, as the factor that multiplies the base rate at each step."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# The exponential schedule multiplies the rate by this factor in every so many steps.
_DECAY_FACTOR, _DECAY_STEPS = 0.9, 2500


@dataclass(frozen=True)
class Schedule:
    """A straight rise from zero over `warmup_steps`, then the named `shape` until `total_steps`.

    The shape is "constant", "linear", "cosine" or "exponential". The last ignores `total_steps`,
    and decays from step 0.
    """

    shape: str
    total_steps: int
    warmup_steps: int = 0

    def factors(self, steps: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return the factor of the base rate at each of these steps."""
        after_warmup = max(1, self.total_steps - self.warmup_steps)
        progress = np.clip((steps - self.warmup_steps) / after_warmup, 0, 1)
        decayed = {
            "constant": np.ones_like(progress),
            "exponential": _DECAY_FACTOR ** (steps / _DECAY_STEPS),
            "linear": 1 - progress,
            "cosine": (1 + np.cos(np.pi * progress)) / 2,
        }[self.shape]
        return decayed * np.where(steps < self.warmup_steps, steps / max(1, self.warmup_steps), 1)
