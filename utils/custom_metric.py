"""A metric that the user supplies: `f(truth, estimates, weights) -> float`. Lower is better."""

import math
import pickle
import sys
from collections.abc import Callable
from hashlib import sha256
from typing import TYPE_CHECKING, Self

from utils.errors import InputError
from utils.user_code import MODULE, blamed_on, find_function

if TYPE_CHECKING:  # Reading the flags must not wait for NumPy to load.
    from utils.arrays import Array

MetricFunction = Callable[..., float]
# Some metrics, such as a correlation, are undefined for constant predictions. Those then get this
# score, which is finite but worse than any real one. Reports treat it as missing.
UNDEFINED = 1e300


class CustomMetric(str):
    """A user's metric, as a string that can be called.

    The string is its name, FILE.py:FUNCTION or MODULE:FUNCTION, which is all that a job's
    saved files keep. A pickle also holds the function itself.
    """

    function: MetricFunction | None = None

    @classmethod
    def of(cls, function: MetricFunction) -> Self:
        """Wrap a Python function. One without a name, such as a lambda, is named by a digest."""
        name = getattr(function, "__name__", "<lambda>")
        if name == "<lambda>":
            import cloudpickle

            name = f"metric_{sha256(cloudpickle.dumps(function)).hexdigest()[:8]}"
        metric = cls(f"{function.__module__}:{name}")
        metric.function = function
        return metric

    def load(self) -> MetricFunction:
        """Return the function, which is found by its name the first time."""
        self.function = self.function or find_function(self, "--metric")
        return self.function

    def __call__(self, labels: "Array", estimates: "Array", weights: "Array | None") -> float:
        """Score the predictions in `estimates`, by calling the function on copies of the arrays.

        Of two classes, the function gets only the positive one's probability. A score that is not
        finite is refused, unless the predictions are constant.
        """
        import numpy as np

        estimates = estimates[:, 1] if estimates.shape[1:] == (2,) else estimates
        weights = np.ones(len(estimates)) if weights is None else weights
        with blamed_on(self, "--metric"):
            score = float(self.load()(labels.copy(), estimates.copy(), weights.copy()))
        if math.isfinite(score):
            return score
        if np.ptp(estimates, axis=0).any():
            raise InputError(f"--metric {self} returned {score}. Return a finite number.")
        return UNDEFINED

    def __reduce__(self) -> tuple[object, ...]:
        import cloudpickle

        function = self.load()
        # `MODULE` is the name under which the user's FILE.py was run. A worker process cannot
        # import it by that name, so its code goes into the pickle.
        if MODULE in sys.modules:
            cloudpickle.register_pickle_by_value(sys.modules[MODULE])
        return unpickled_metric, (str(self), cloudpickle.dumps(function))


def unpickled_metric(name: str, pickled_function: bytes) -> CustomMetric:
    """Rebuild a pickled metric. Pickles name this function, so it must keep its name and module."""
    metric = CustomMetric(name)
    metric.function = pickle.loads(pickled_function)
    return metric
