"""What a schema stores of its forecasts."""

from typing import Any

from input_pipeline.column import Column
from input_pipeline.framings.series.clock import Clock
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.schema import Schema

_LONGEST_HORIZON = 2000


class ForecastSpec(FramingSpec):
    """A model gives `horizon` steps of the `clock` from the `context` steps before them.

    The first of the `seasons` is the main one. `leads` say how far each past-only column runs ahead
    of the target, and `effects` have the factors of some `known` ones. A series with little history
    borrows the `usual_level`, the `usual_change` as a share of its own level, or the `least_scale`.
    `examples` are the numbers that learners see, and their label.

    `series_effects` have, by column and by series, the factors that differ from the pooled
    `effects`. If they are None, every series takes the pooled ones. `shared` are the known columns
    on which all series agree at each step, such as a holiday. A series that has `dormant_after`
    amounts or more, all of them 0, is forecast as exactly 0. If the share of a series' non-zero
    amounts that had a 0 one season before is more than `intermittent_above`, it is smoothed by its
    long mean alone.
    """

    horizon: int
    time_column: str
    clock: Clock = Clock(unit="number", size=1)
    fill_gaps: str = "unknown"
    duplicates: str | None = None
    context: int = 0
    seasons: list[int] = [1]
    calendar: list[str] = []
    known: list[str] = []
    static: list[str] = []
    leads: dict[str, int] = {}
    effects: dict[str, list[float]] = {}
    series_effects: dict[str, dict[str, list[float]]] | None = None
    shared: list[str] = []
    dormant_after: int | None = None
    intermittent_above: float | None = None
    usual_level: float = 0
    usual_change: float = 0
    least_scale: float = 1
    examples: list[Column] = []

    example_noun = "examples"
    command = "forecast"
    export_seconds = 1.8

    @staticmethod
    def check_options(options: Any) -> None:
        if options.horizon > _LONGEST_HORIZON:
            raise ValueError(
                f"--horizon is at most {_LONGEST_HORIZON:,}. Use a longer --frequency."
            )
        if options.time_column == options.group_column:
            raise ValueError(f"--time_column and --group_column both name {options.time_column!r}.")
        if options.target_var in options.known_columns:
            raise ValueError(f"--known_columns names {options.target_var!r}, which is the target.")
        if dropped := {options.time_column, *options.known_columns} & set(options.to_drop):
            raise ValueError(f"--to_drop names {min(dropped)!r}, which the forecast needs.")

    @property
    def example_shape(self) -> tuple[int, ...]:
        return (self.context + self.horizon,)

    @property
    def steps_ahead(self) -> int:
        return self.horizon

    @property
    def reading_rules(self) -> tuple[object, ...]:
        return (self.fill_gaps,)

    def is_choosable(self, column_name: str) -> bool:
        """Only the columns that are known ahead are anyone's to choose."""
        return column_name in self.known

    def of_series(self, name: str) -> str:
        """What follows a time in a message, to say whose it is."""
        return f" of {self.group_column} {name!r}" * bool(self.group_column)


def spec_of(schema: Schema) -> ForecastSpec:
    """Return the settings of a schema that is known to be for forecasts."""
    assert isinstance(schema.framing, ForecastSpec)
    return schema.framing


SPEC = ForecastSpec
