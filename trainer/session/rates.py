"""The learning rate of a `TrainingSession`, which trains a network in the user's own loop."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from utils.errors import InputError
from utils.schedules import Schedule


@dataclass
class LearningRate:
    """A learning rate, set by hand or by a schedule. A session's checkpoint stores its fields.

    Attributes:
        base: The rate, or its peak if there is a schedule.
        schedule: What gives the factor on `base` at each step, if the rate is not constant.
        step: How often the schedule has been advanced.
    """

    base: float
    schedule: Schedule | None = None
    step: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.base, Real) and math.isfinite(self.base) and self.base >= 0):
            raise InputError(f"the learning rate cannot be {self.base!r}. Give 0 or more.")
        self.base = float(self.base)

    @property
    def current(self) -> float:
        if not self.schedule:
            return self.base
        return self.base * float(self.schedule.factors(np.array(self.step)))
