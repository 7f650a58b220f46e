"""What a schema stores of its windows."""

from input_pipeline.column import Column
from input_pipeline.framings.spec import FramingSpec


class WindowSpec(FramingSpec):
    """The size of a window, where its label lies, and how learners see it.

    Attributes:
        size: How many rows a window has.
        horizon: How many rows after the window's last row its label lies.
        side_by_side: Whether the model takes the rows as a sequence, in place of lags.
        summaries: The statistics of the rolling summaries, which learners see beside the lags.
        rising_column: Without a `time_column`, a date by which the training rows were in order.
        dropped_amounts: Amounts that are no labels, and count as missing in the target's past.
        monotone_columns: Columns that get no rolling summaries. Those include the newest value,
            and so would let it move a prediction either way.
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


SPEC = WindowSpec
