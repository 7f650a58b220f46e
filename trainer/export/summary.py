"""What an export keeps of its training, beside the model: `assets.extra/training.json`.

An export is a trained model on disk.
"""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from input_pipeline.learned_rows import LearnedRows
from input_pipeline.options import OneOrSeveral
from utils import storage
from utils.formats import NotJson, read_stamped, write_stamped
from utils.log import notice


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Quantiles(_Stored):
    """The distribution of one of a model's outputs.

    Attributes:
        quantiles: At evenly spaced levels from 0 to 1.
        tolerance: How far a value may differ from a quantile, and still count as equal to it.
    """

    quantiles: list[float]
    tolerance: float


class PredictionSummary(_Stored):
    """How the predictions for the validation rows were distributed, for `drift` to compare with.

    Attributes:
        rows: The number of those rows.
        spreads: The distribution of each output that is watched for drift, such as a class's
            probability, by its name.
    """

    rows: int = 0
    spreads: dict[str, Quantiles] = {}


class Importance(_Stored):
    """The permutation importance of a model's columns, for one target.

    Attributes:
        rows: How many rows it was measured on. It is 0 if there were too many columns to try.
        effects: Each column's importance, largest first.
        metric: If set, an effect is how much worse this score gets when the column is shuffled.
            Otherwise it is the mean change of the prediction when the column changes.
    """

    rows: int
    effects: dict[str, float]
    metric: str | None = None


class TrainingSummary(_Stored):
    """An export's record of its training. Any part may be absent.

    An export from a `TrainingSession`, in which the user writes the training loop, has no parts.

    Attributes:
        predictions: The distribution of its predictions for the validation rows.
        importance: For each target, by the prefix of its outputs' names. A lone target's is "".
        leaderboard: The content of the job's `leaderboard.json`, if it ran a search.
        time_column: The job's `--time_column`.
        group_column: The job's `--group_column`.
        learned_rows: A sketch of the training rows, by which they are recognised when scored.
        has_learned_others: Whether it started from weights that had learned rows beyond those.
        model_flags: The flags that shaped the model, for a warm start from it.
    """

    predictions: PredictionSummary = PredictionSummary()
    importance: dict[str, Importance] = {}
    leaderboard: dict[str, Any] | None = None
    time_column: str | None = None
    group_column: OneOrSeveral = None
    learned_rows: LearnedRows | None = None
    has_learned_others: bool = False
    model_flags: dict[str, Any] = {}

    @classmethod
    def read(cls, path: str) -> Self:
        """Read the file. An absent or damaged one gives an empty summary: the model still runs."""
        try:
            return cls.model_validate(read_stamped(path)) if storage.exists(path) else cls()
        except (NotJson, ValidationError):
            notice(f"{path} is damaged, and is passed over.")
            return cls()

    def write(self, path: str) -> None:
        write_stamped(path, self.model_dump())
