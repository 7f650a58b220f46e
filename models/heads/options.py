"""The flags that say what a model predicts: its loss, quantiles, threshold and constraints.

The docstring of each class of options is the heading of its flags in `--help`.
"""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from models.heads.registry import OBJECTIVES
from utils.options import Options, Texts, one_of, option, words

Share = Annotated[float, Field(gt=0, lt=1)]
Time = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _two_costs(costs: tuple[float, ...]) -> tuple[float, ...]:
    if costs and (len(costs) != 2 or min(costs) <= 0):
        raise ValueError("Give two costs above 0: of a false positive, and of a false negative.")
    return costs


def _sorted_distinct(numbers: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(sorted(set(numbers)))


class AmountOptions(Options):
    """Amounts and counts"""

    objective: Annotated[str, BeforeValidator(one_of(OBJECTIVES))] | None = option(
        None, f"The loss of a regression: {', '.join(OBJECTIVES)}. Default: the first."
    )
    tweedie_power: float = option(
        1.5, "Between 1, which is like poisson, and 2, which is like gamma.", gt=1, lt=2
    )
    quantiles: Annotated[
        tuple[Share, ...], BeforeValidator(words), AfterValidator(_sorted_distinct)
    ] = option((), "Levels between 0 and 1 to predict too, such as 0.1 0.5 0.9.")
    interval_level: float = option(0.9, "The share of labels between lower and upper.", gt=0, lt=1)


class DecisionOptions(Options):
    """Decisions between two classes"""

    threshold: Share | None = option(
        None, "Decide for the positive class above this probability. Default: 0.5."
    )
    min_precision: float | None = option(
        None, "Find the most positives that this precision allows.", gt=0, le=1
    )
    min_recall: float | None = option(
        None, "Find this share of the positives, as precisely as possible.", gt=0, le=1
    )
    error_costs: Annotated[
        tuple[float, ...], BeforeValidator(words), AfterValidator(_two_costs)
    ] = option((), "What a false positive and a false negative cost. Decisions cost the least.")

    @model_validator(mode="after")
    def _require_one_rule(self) -> Self:
        flags = [f"--{flag}" for flag in DecisionOptions.model_fields if getattr(self, flag)]
        if len(flags) > 1:
            raise ValueError(f"Give {flags[0]} or {flags[1]}, not both: each sets the threshold.")
        return self


class TaskOptions(Options):
    """Further tasks"""

    times: Annotated[tuple[Time, ...], BeforeValidator(words), AfterValidator(_sorted_distinct)] = (
        option(
            (),
            "The durations for which to give the chance that the event has not happened yet. "
            "Default: the quartiles of the events' durations.",
        )
    )
    top_k: int | None = option(
        None, "How many of a query's first rows count in ndcg. Default: 10.", ge=1
    )
    contamination: float | None = option(
        None, "The share of the training rows to flag as anomalies. Default: 0.01.", gt=0, le=0.5
    )


class MonotoneOptions(Options):
    """Monotone columns"""

    increasing: Texts = option((), "Columns whose growth never lowers the prediction.")
    decreasing: Texts = option((), "Columns whose growth never raises the prediction.")
