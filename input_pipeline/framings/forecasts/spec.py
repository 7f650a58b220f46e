"""What a schema stores of its forecasts."""

from pydantic import BaseModel, ConfigDict

from input_pipeline.column import Column
from input_pipeline.framings.forecasts.options import ForecastOptions
from input_pipeline.framings.series.clock import Clock
from input_pipeline.framings.series.options import SeriesOptions
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.options import ColumnOptions, names_in
from input_pipeline.schema import Schema

_LONGEST_HORIZON = 2000
NAME_SEPARATOR = "\x1f"  # It joins the cells of several group columns into a series' name.
# The levels of a forecast with `--totals`, beside the names of those columns.
SERIES_LEVEL, GRAND_TOTAL = "series", "total"


class HolidayColumns(BaseModel):
    """Whose public holidays a model knows, and the two known columns that hold them.

    Attributes:
        code: The country or subdivision of all series, such as `US-CA`.
        code_column: In place of that, the static column with each series' code.
        timing: The column that says if a step is `before`, `on` or `after` a holiday, or `none`.
        name: The column that also says which holiday, as in `before Christmas Day`.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    code: str | None = None
    code_column: str | None = None
    timing: str
    name: str


class TotalBand(BaseModel):
    """The calibration of the totals of one level. `total_bands.py` explains, fits and applies it.

    Attributes:
        correlation: Between the errors of two series of one total.
        growth: The power of the step by which errors grow beyond what the series' bands say.
        size: The standard deviation of a total's errors, over that which the first two give.
        sizes: The same for each total, by name, if the totals clearly differ.
        offsets: For each quantile's column, how many standard deviations it lies above the mean.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    correlation: float = 1
    growth: float = 0
    size: float = 1
    sizes: dict[str, float] = {}
    offsets: dict[str, float] = {}


class ForecastSpec(FramingSpec):
    """How a table is arranged as series, and how their steps ahead become examples.

    An amount is a value of the target. A series' scale is its mean absolute seasonal difference,
    and its level is its mean absolute amount, with the `effects` divided out.

    Attributes:
        horizon: How many steps a model forecasts.
        clock: The length and the numbering of the steps.
        fill_gaps: The amount at a step without a row: `unknown` or `zero`.
        duplicates: How the rows of one step are joined: `sum`, `mean`, or None to refuse them.
        backtests: How many origins of each series validate, if the user said so.
        series: The names of training's series, unless a lone group column's categories list them.
        context: How many past steps a model sees.
        seasons: The seasons in steps, the main one first. `[1]` means none.
        level_seasons: The seasons that get base forecasts from `levels.py`, 1 among them. A stored
            spec without any has the blend of two backtests, and no features of the newest steps.
        calendar: The parts of each step's date that are features.
        known: The columns whose values are known for the steps ahead.
        holidays: The two of those that hold public holidays, with `--holidays`.
        totals: The static columns by which series are added up.
        total_bands: By level, how the quantiles of its totals follow from their series'.
        static: The other columns that never change within a series.
        leads: For each remaining column, by how many steps it runs ahead of the target.
        effects: For some known columns, the factor by which each category, or each bucket of
            numbers, multiplies the target.
        series_effects: By column and by series, the factors that differ from the pooled `effects`.
            If None, every series takes the pooled ones.
        weekday_powers: For some columns with `effects`, the power to which their factors are raised
            on each weekday, from Monday. A power above 1 strengthens the effect. If None, as in a
            stored job that began without them, none are fitted.
        new_series_rounds: How often each column's factors are fitted to a new series' history.
        monotone: For some known columns, 1 if no forecast may fall as they grow, or -1 if none may
            rise. Learners never see such a column, so it acts only through its `effects`.
        monotone_by_slope: Whether those columns act through a slope instead. That is for a target
            with negative amounts, which a larger factor would lower.
        shared: The known columns on which all series agree at each step, such as a holiday.
        dormant_after: A series with so many amounts or more, all of them 0, is forecast as 0.
        intermittent_above: If a larger share of a series' non-zero amounts had a 0 one season
            before, it is smoothed by its long mean alone.
        usual_level: The amount that is assumed for a series with no known one.
        usual_change: The scale that a short series borrows, as a share of its own level.
        least_scale: The scale that it borrows if that level is 0.
        examples: The statistics of the numbers that learners see, and then of their label.
    """

    horizon: int
    time_column: str
    clock: Clock = Clock(unit="number", size=1)
    fill_gaps: str = "unknown"
    duplicates: str | None = None
    backtests: int | None = None
    series: list[str] = []
    context: int = 0
    seasons: list[int] = [1]
    level_seasons: list[int] = []
    calendar: list[str] = []
    known: list[str] = []
    holidays: HolidayColumns | None = None
    totals: list[str] = []
    total_bands: dict[str, TotalBand] = {}
    static: list[str] = []
    leads: dict[str, int] = {}
    effects: dict[str, list[float]] = {}
    series_effects: dict[str, dict[str, list[float]]] | None = None
    weekday_powers: dict[str, list[float]] | None = None
    new_series_rounds: int = 1
    monotone: dict[str, int] = {}
    monotone_by_slope: bool = False
    shared: list[str] = []
    dormant_after: int | None = None
    intermittent_above: float | None = None
    usual_level: float = 0
    usual_change: float = 0
    least_scale: float = 1
    examples: list[Column] = []

    example_noun = "examples"
    command = "forecast"

    @staticmethod
    def check_options(options: ColumnOptions) -> None:
        assert isinstance(options, SeriesOptions) and isinstance(options, ForecastOptions)
        if options.horizon > _LONGEST_HORIZON:
            raise ValueError(
                f"--horizon is at most {_LONGEST_HORIZON:,}. Use a longer --frequency."
            )
        if options.time_column in options.group_columns:
            raise ValueError(f"--time_column and --group_column both name {options.time_column!r}.")
        if options.target_var in options.known_columns:
            raise ValueError(f"--known_columns names {options.target_var!r}, which is the target.")
        needed = {options.time_column, options.holidays, *options.known_columns, *options.totals}
        if dropped := set(options.to_drop) & needed:
            raise ValueError(f"--to_drop names {min(dropped)!r}, which the forecast needs.")
        if taken := set(options.totals) & {SERIES_LEVEL, GRAND_TOTAL}:
            raise ValueError(
                f"--totals names {min(taken)!r}, which is also a `level` of every forecast with "
                "totals. Rename the column."
            )

    @property
    def export_seconds(self) -> float:  # type: ignore[override]
        """The seconds that a search allows for the forecast's part of the export.

        They are for the features, for each known column's factors, and for calibrating and
        checking each step of the horizon.
        """
        return 2.5 + 0.6 * len(self.effects) + 0.05 * min(self.horizon, 100)

    @property
    def calendar_columns(self) -> list[str]:
        return [self.holidays.timing, self.holidays.name] if self.holidays else []

    @property
    def planned(self) -> list[str]:
        """The known columns that the user gives for the steps ahead: all but the holidays."""
        return [name for name in self.known if name not in self.calendar_columns]

    @property
    def attribute_columns(self) -> list[str]:
        """The static columns that are needed as texts: the totals', and that of holiday codes."""
        code_column = self.holidays.code_column if self.holidays else None
        return list(dict.fromkeys([*self.totals, *names_in(code_column)]))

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
        """Tell whether a user could set this column's value, which needs it to be known ahead."""
        return column_name in self.known

    def of_series(self, name: str) -> str:
        """Return the words that follow a time in a message, to say which series it is of."""
        return f" of {self.series_title(name)}" if self.group_columns else ""

    def series_title(self, name: str) -> str:
        """Spell a series' name for the user, as in `store '7', item 'tea'`."""
        parts = name.split(NAME_SEPARATOR, len(self.group_columns) - 1)
        pairs = zip(self.group_columns, parts, strict=True)
        return ", ".join(f"{column} {part!r}" for column, part in pairs)


def spec_of(schema: Schema) -> ForecastSpec:
    """Return the settings of a schema that is known to be for forecasts."""
    assert isinstance(schema.framing, ForecastSpec)
    return schema.framing


def trained_series(schema: Schema) -> list[str]:
    """Return the names of the series that training saw, as far as the schema keeps them."""
    spec = spec_of(schema)
    if spec.series or len(spec.group_columns) != 1:
        return spec.series
    return schema.named(spec.group_columns[0]).spellings[:-1]  # The last is the missing value.


SPEC = ForecastSpec  # `framings/registry.py` looks the class up by this name.
