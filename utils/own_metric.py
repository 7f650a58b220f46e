"""A metric of the user's own: `f(truth, estimates, weights) -> float`, where lower is better."""

import math
import pickle
import sys
from collections.abc import Callable
from hashlib import sha256
from typing import TYPE_CHECKING, Self

from utils.errors import InputError
from utils.user_code import MODULE, blamed_on, find_function

if TYPE_CHECKING:
    from utils.arrays import Array

Function = Callable[..., float]
UNDEFINED = 1e300  # The score of a constant that the metric cannot judge, as a correlation cannot.


class OwnMetric(str):
    """A user's metric, as a string that can be called.

    The string is its name, which is all that a job folder keeps.
    A pickle takes the function along."""

    function: Function | None = None

    @classmethod
    def of(cls, function: Function) -> Self:
        """The metric of a Python function.

        One without a name of its own is told from others by a digest."""
        name = getattr(function, "__name__", "<lambda>")
        if name == "<lambda>":
            import cloudpickle

            name = f"metric_{sha256(cloudpickle.dumps(function)).hexdigest()[:8]}"
        metric = cls(f"{function.__module__}:{name}")
        metric.function = function
        return metric

    def load(self) -> Function:
        self.function = self.function or find_function(self, "--metric")
        return self.function

    def __call__(self, labels: "Array", estimates: "Array", weights: "Array | None") -> float:
        """Of two classes, the function gets the positive one's probability. It gets copies."""
        import numpy as np

        estimates = estimates[:, 1] if estimates.shape[1:] == (2,) else estimates
        weights = np.ones(len(estimates)) if weights is None else weights
        with blamed_on(self, "--metric"):
            score = float(self.load()(labels.copy(), estimates.copy(), weights.copy()))
        if not (math.isfinite(score) or np.ptp(estimates, axis=0).any()):
            return UNDEFINED
        if not math.isfinite(score):
            raise InputError(f"--metric {self} returned {score}. Return a finite number.")
        return score

    def __reduce__(self) -> tuple[object, ...]:
        import cloudpickle

        function = self.load()
        if MODULE in sys.modules:  # A worker cannot import the user's file.
            cloudpickle.register_pickle_by_value(sys.modules[MODULE])
        return _unpickled, (str(self), cloudpickle.dumps(function))


def _unpickled(name: str, function: bytes) -> OwnMetric:
    metric = OwnMetric(name)
    metric.function = pickle.loads(function)
    return metric
