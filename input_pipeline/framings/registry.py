"""The framings by name, their flags, and the choice of a job's framing.

A *framing* is a way in which a table's rows become a model's examples: each row alone, a window of
consecutive rows, or a series' steps to forecast.

This imports no framing's code, so that reading flags stays quick.
"""

from dataclasses import dataclass
from importlib import import_module

from input_pipeline.framings.forecasts.options import ForecastOptions
from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.framings.series.options import SeriesOptions
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.framings.windows.options import WindowOptions
from utils.options import Options


@dataclass(frozen=True)
class Entry:
    """A framing's line in the registry. A job gets it for this `task`, or if this `flag` is set.

    A stored schema holds the framing's settings under the `stored_key`.
    """

    stored_key: str
    task: str | None = None
    flag: str | None = None


# By the name of each one's folder. A job that gets none of these has `DEFAULT_FRAMING`.
FRAMINGS = {
    "forecasts": Entry("forecasting", task="forecasting"),
    "windows": Entry("window", flag="window"),
    "related": Entry("related", flag="related"),
}
DEFAULT_FRAMING = "rows"


class FramingOptions(RelatedOptions, SeriesOptions, WindowOptions, ForecastOptions):
    """The flags of all framings."""


def chosen_framing(options: Options, task: str | None) -> str:
    """Return the name of the framing for a job with these options and this task."""
    for name, entry in FRAMINGS.items():
        if entry.task and entry.task == task:
            return name
        if entry.flag and getattr(options, entry.flag):
            return name
    return DEFAULT_FRAMING


def spec_class(name: str) -> type[FramingSpec]:
    """Return the class in which the framing with this name stores its settings."""
    if name not in (*FRAMINGS, DEFAULT_FRAMING):
        raise ValueError(f"there is no framing {name!r}")
    return import_module(f"input_pipeline.framings.{name}.spec").SPEC


def scoring_commands() -> list[str]:
    """Return each command that gives some framing's answers, such as `predict` or `forecast`.

    The server has routes for each, such as `/v1/models/NAME:predict`.
    """
    return list(dict.fromkeys(spec_class(name).command for name in (DEFAULT_FRAMING, *FRAMINGS)))
