"""The choice of a regression's head."""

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


def head_of(schema: Schema, target: Target) -> Regression:
    column, exposure = schema.with_role("target"), schema.with_role("exposure")
    assert column
    unit = exposure.mean if exposure else 1.0
    head = _HEADS[target.objective]
    return head(
        schema.framing.span,
        column.mean / unit,
        (column.std or 1.0) / unit,
        headroom=10
        if schema.framing.sees_past_labels
        else 0.5,  # A series may well leave its range in training.
        stopping_metric=head.metric,
        never_negative=target.never_negative,
        power=target.tweedie_power,
        exposure=Exposure.of(schema),
        levels=list(target.quantiles),
    )
