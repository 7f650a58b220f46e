"""What training settled about each column. Everything later only applies it."""

import keyword
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from input_pipeline.cells.categories import Style
from input_pipeline.cells.dates import USUAL_FIRST_YEAR
from input_pipeline.forecasts.clock import Clock
from input_pipeline.options import ColumnOptions, Kind
from input_pipeline.upgrade import upgraded_schema
from utils.errors import InputError
from utils.formats import read_json

LARGEST_VOCABULARY = 10_000

# How training's numbers would say 5%: `signed` as 5%, `points` as 5, and `fractions` as 0.05.
Percent = Literal["signed", "points", "fractions"]
Role = Literal["feature", "key", "target", "weight", "exposure", "split", "dropped"]


class Column(BaseModel):
    """Dates are in seconds since 1970. `quantiles` are evenly spaced from least to greatest.

    `vocabulary` holds the commonest spelling of each of the commonest categories. Where
    there are more, `rare` holds the next ones. `alphabet` holds the characters that a text is
    split into, the space first. Format version 1 had neither.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    kind: Kind
    role: Role = "feature"
    alias: str | None = None
    reason: str | None = None
    missing: int = 0
    invalid: int = 0
    distinct: int = 0
    mean: float = 0
    std: float = 0
    quantiles: list[float] = []
    whole: bool = False
    decimal: str = "."
    day_first: bool = False
    # False if nothing in training showed `decimal` or `day_first`, which is then a mere default.
    convention_known: bool = True
    unit: str | None = None  # What may follow a number, or an unknown zone that follows a time.
    currency: str | None = None  # An amount in any other cannot be read.
    percent: Percent | None = None
    minutes_first: bool = False  # 52:31 is minutes and seconds, not hours and minutes.
    first_year: int = USUAL_FIRST_YEAR  # Of the hundred in which two-digit years lie.
    zoned: bool = False  # Most times stated a zone.
    utc_offsets: list[float] = []  # The seconds by which the times' zones were ahead of UTC.
    gap_words: list[str] = []  # Such as `unknown`, in lower case.
    sentinels: list[float] = []  # Such as -9999. They count among the `missing`.
    style: Style = "plain"
    vocabulary: list[str] = []
    counts: list[int] = []
    rare: list[str] | None = None
    rare_counts: list[int] = []
    singletons: int = 0  # Categories of one row, which count as `distinct` but are not stored.
    variants: dict[str, str] = {}  # Other spellings in training, each with its category.
    case_matters: bool = False  # As in an alphabet, where `C` is no spelling of `c`.
    words: float = 0
    alphabet: str | None = None

    @property
    def spellings(self) -> list[str]:
        """Every category that a model can tell from an unseen one, the missing one included."""
        return [*self.vocabulary, *(self.rare or []), ""]

    @property
    def is_capped(self) -> bool:
        """Whether training had more categories than the vocabulary had room for."""
        return self.distinct > len(self.vocabulary) + self.singletons


class Window(BaseModel):
    """A model sees its rows `side_by_side`, or else as lags and these rolling `summaries`.

    Without a `time_column`, the `rising_column` is a date by which the training rows were in order.
    `dropped_amounts` are left out as labels, and count as missing in the target's past.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    size: int
    horizon: int = 0
    time_column: str | None = None
    group_column: str | None = None
    side_by_side: bool = False
    summaries: list[Column] = []
    rising_column: str | None = None
    dropped_amounts: list[float] = []


class Forecasting(BaseModel):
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

    model_config = ConfigDict(frozen=True, defer_build=True)

    horizon: int
    time_column: str
    group_column: str | None = None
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

    def of_series(self, name: str) -> str:
        """What follows a time in a message, to say whose it is."""
        return f" of {self.group_column} {name!r}" * bool(self.group_column)


class Schema(BaseModel):
    """`columns` are all of the first training file's, in its order.

    Without `robust_scaling`, a network scales numbers by their plain mean and deviation. Only a
    stored network whose weights were learned that way goes without it.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    rows: int
    columns: list[Column]
    delimiter: str = ","
    headerless: bool = False
    na_values: list[str] = []
    date_format: str | None = None
    robust_scaling: bool = True
    window: Window | None = None
    forecasting: Forecasting | None = None

    @classmethod
    def read(cls, path: str) -> Self:
        try:
            return cls.model_validate(upgraded_schema(read_json(path), path))
        except ValidationError:
            raise InputError(f"{path} is not a job's schema.json.") from None

    @property
    def plan(self) -> Forecasting:
        """That of a schema which is known to be for forecasting."""
        assert self.forecasting
        return self.forecasting

    def with_plan(self, plan: Forecasting) -> Self:
        return self.model_copy(update={"forecasting": plan})

    def with_aliases(self) -> Self:
        """With an alias for each input that lacks one, such as a target whose past is an input."""
        kept = {column.name: column.alias for column in self.inputs if column.alias}
        names = aliases([column.name for column in self.inputs], kept)
        columns = [each.model_copy(update={"alias": names.get(each.name)}) for each in self.columns]
        return self.model_copy(update={"columns": columns})

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def inputs(self) -> list[Column]:
        """What the export takes, whether the model uses it or not."""
        roles = ("feature", "key", "exposure", *["target"] * self.forecasts)
        return [column for column in self.columns if column.role in roles]

    @property
    def guide_columns(self) -> ColumnOptions:
        """Those that order the rows, where an example has several."""
        names, ordered = {"time_column", "group_column"}, self.window or self.forecasting
        return ColumnOptions(**ordered.model_dump(include=names) if ordered else {})

    @property
    def example_shape(self) -> tuple[int, ...]:
        """The axes of each of an export's inputs, after the batch."""
        if self.forecasting:
            return (self.forecasting.context + self.forecasting.horizon,)
        return (self.window.size,) if self.window else ()

    @property
    def example_rows(self) -> int:
        """How many of a table's rows make one example."""
        return math.prod(self.example_shape)

    @property
    def span(self) -> int:
        """How many rows an example covers with its label. Closer examples overlap."""
        return self.window.size + self.window.horizon if self.window else 1

    @property
    def forecasts(self) -> bool:
        """Whether the label lies ahead, so that the target's own past is an input."""
        return bool(self.forecasting or (self.window and self.window.horizon))

    @property
    def past_target(self) -> tuple[Column, int]:
        """A forecast's target, and its place among the categories or among the numbers."""
        column = self.with_role("target")
        assert column
        return column, self.place_of(column.name)

    def place_of(self, name: str) -> int:
        """A feature's place among the categories, or among the numbers."""
        is_category = self.named(name).kind == "categorical"
        kinds: tuple[Kind, ...] = ("categorical",) if is_category else ("numeric", "datetime")
        return [column.name for column in self.features(*kinds)].index(name)

    def features(self, *kinds: Kind) -> list[Column]:
        """The columns that the model uses, or those of them with these kinds."""
        wanted = kinds or ("numeric", "datetime", "categorical", "text")
        return [column for column in self.inputs if column.kind in wanted]

    def line_columns(self, *, labelled: bool) -> list[Column]:
        """The cells of a line for the signature `csv_labelled`, or for `csv`."""
        whole = labelled or self.forecasts
        return [column for column in self.columns if whole or column.role != "target"]

    def with_role(self, role: Role) -> Column | None:
        return next((column for column in self.columns if column.role == role), None)

    @property
    def targets(self) -> list[Column]:
        return [column for column in self.columns if column.role == "target"]

    def for_target(self, name: str) -> Self:
        """The schema without the other targets."""
        kept = [each for each in self.columns if each.role != "target" or each.name == name]
        return self.model_copy(update={"columns": kept})

    def named(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)


def aliases(names: Sequence[str], kept: Mapping[str, str]) -> dict[str, str]:
    """A signature input for each column: its own name wherever TensorFlow can save that."""
    chosen = {name: kept[name] for name in names if name in kept}
    taken = {_as_saved(alias) for alias in kept.values()}
    for name in sorted(names, key=lambda name: (not _is_allowed(name), name != _as_saved(name))):
        if name in chosen:
            continue
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        alias = base = next(
            option for option in (name, plain, f"column_{plain}".rstrip("_")) if _is_allowed(option)
        )
        copy = 1
        while _as_saved(alias) in taken:
            copy += 1
            alias = f"{base}_{copy}"
        chosen[name] = alias
        taken.add(_as_saved(alias))
    return chosen


def _is_allowed(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name == "self"
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_./-]*", name)) and not reserved


def _as_saved(name: str) -> str:
    """TensorFlow folds names like this inside a SavedModel, where they must not collide."""
    return re.sub(r"[^a-z0-9]", "_", name.lower())
