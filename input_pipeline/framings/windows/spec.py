"""What a schema stores of its windows: runs of consecutive rows that each make one example.

A lag is a column's value some rows before a window's newest. A rolling summary is a statistic of a
column over the window, such as its mean.
"""

from input_pipeline.column import Column
from input_pipeline.framings.spec import FramingSpec


class WindowSpec(FramingSpec):
    """The size of a window, where its label lies, and how learners see it.

    Attributes:
        size: How many rows a window has.
        horizon: How many rows after the window's last row its label lies.
        side_by_side: Whether the model takes the rows as a sequence, in place of lags.
        summaries: A `Column` for each rolling summary, with its statistics in training.
        rising_column: Without a `time_column`, a date column by which training's rows were sorted.
        dropped_amounts: The numbers among `--drop_labels`. Where the target's past is an input,
            they count as missing there too.
        monotone_columns: Columns with a monotone constraint, which get no rolling summaries. A
            summary includes the newest value, and so would let it move a prediction either way.
    """

    size: int
    horizon: int = 0
    side_by_side: bool = False
    summaries: list[Column] = []
    rising_column: str | None = None
    dropped_amounts: list[float] = []
    monotone_columns: list[str] = []

    example_noun = "windows"

    @property
    def example_shape(self) -> tuple[int, ...]:
        return (self.size,)

    @property
    def label_lead(self) -> int:
        return self.horizon

    @property
    def span(self) -> int:
        return self.size + self.horizon

    @property
    def description(self) -> str:
        label = f", and its label is {self.horizon} after the last" if self.horizon else ""
        return f"Each window holds {self.size} rows{label}."


SPEC = WindowSpec  # The name by which the registry of framings finds this class.
