"""The flags of forecasts."""

from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from utils.options import Options, Text, Texts, one_of, option


class ForecastOptions(Options):
    """Forecasting"""

    known_columns: Texts = option((), "Columns whose values are known for the steps ahead.")
    frequency: Text | None = option(
        None,
        "The step, as a pandas alias such as h, bh, D, B, W, SMS, MS or BME, or a number. "
        "Default: inferred.",
    )
    fill_gaps: Annotated[str, BeforeValidator(one_of(["unknown", "zero"]))] = option(
        "unknown",
        "What the target is at a step without a row: unknown or zero. "
        "--duplicates sum makes it zero, unless this flag is given.",
    )
    duplicates: Annotated[str, BeforeValidator(one_of(["sum", "mean"]))] | None = option(
        None, "How to join a series' rows of one step: sum or mean. Default: refuse them."
    )
    holidays: Text | None = option(
        None,
        "A country whose public holidays become known columns, such as DE or US-CA. Or a static "
        "column that holds each series' code.",
    )
    totals: Texts = option(
        (), "Static columns to add the series up by, each on its own. The grand total comes too."
    )
    backtests: int | None = option(
        None,
        "How many origins of each series validate, a horizon apart. Default: origins at every "
        "step of the last three horizons or more.",
        ge=1,
    )
    pretrained: Text | None = option(
        None,
        "A pretrained model that joins a forecast's ensemble: amazon/chronos-2, which is "
        "downloaded from the Hugging Face hub, or a folder with its files.",
    )

    @staticmethod
    def implied_defaults(options: dict[str, Any]) -> dict[str, Any]:
        """Return the defaults that the given options change.

        With `--duplicates sum`, a step without a row is a sum of no rows, so `--fill_gaps` defaults
        to zero.
        """
        return {"fill_gaps": "zero"} if str(options.get("duplicates")).lower() == "sum" else {}

    @model_validator(mode="before")
    @classmethod
    def _with_implied_defaults(cls, options: dict[str, Any]) -> dict[str, Any]:
        return cls.implied_defaults(options) | options
