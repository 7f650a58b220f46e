"""The choice of a regression's head by its `--objective`.

A head holds a task's loss, link function, scores and calibration.
"""

from input_pipeline.labels.exposure import Exposure
from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from models.heads.regression.objectives import AbsoluteError, Gamma, Poisson, Tweedie
from models.heads.regression.squared_error import Regression

_HEADS: dict[str, type[Regression]] = {
    "squared_error": Regression,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}
# If a model learns the labels' logarithms, how far a predicted one may exceed training's largest.
_LOG_HEADROOM = 0.5
_LOG_HEADROOM_OF_SERIES = 10  # A series may well leave the range that it had in training.


def head_of(schema: Schema, target: Target) -> Regression:
    """Return the uncalibrated head for a numeric target, scaled by its mean and deviation.

    With an exposure, a column that the target is proportional to, the head learns rates. Both
    statistics are then divided by the mean exposure.
    """
    column, exposure = schema.with_role("target"), schema.with_role("exposure")
    assert column
    mean_exposure = exposure.mean if exposure else 1.0
    head_class = _HEADS[target.objective]
    return head_class(
        schema.framing.span,
        mean=column.mean / mean_exposure,
        scale=(column.std or 1.0) / mean_exposure,
        log_headroom=_LOG_HEADROOM_OF_SERIES if schema.framing.sees_past_labels else _LOG_HEADROOM,
        stopping_metric=head_class.metric,
        never_negative=target.never_negative,
        power=target.tweedie_power,
        exposure=Exposure.of(schema),
        levels=list(target.quantiles),
    )
