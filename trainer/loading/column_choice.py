"""The record of how `--max_columns` chose a job's columns. `fitting/fewer_columns.py` makes it."""

from pydantic import BaseModel, ConfigDict


class ChoiceStep(BaseModel):
    """The `score` of a quick model of so many `columns`, once those in `left_out` have gone too."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    columns: int
    score: float
    left_out: list[str]


class ColumnChoice(BaseModel):
    """Which columns a job keeps, and what leaving out the others costs.

    Attributes:
        metric: What the steps are scored by.
        limit: The value of the flag.
        steps: From all columns down to one.
        names: The columns that the job learns from.
        never_validating: The table's positions of any rows that were set apart for this choice.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    metric: str
    limit: int
    steps: list[ChoiceStep]
    names: list[str]
    never_validating: list[int]

    @property
    def kept(self) -> ChoiceStep:
        """The first step that is within the limit, whose columns the job learns from."""
        return next(step for step in self.steps if step.columns <= self.limit)

    @property
    def left_out(self) -> list[str]:
        """The names of the columns that the job does without."""
        return [
            x for step in self.steps if step.columns >= self.kept.columns for x in step.left_out
        ]
