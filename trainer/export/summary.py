"""What an export keeps of its training, beside the model: `assets.extra/training.json`."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from input_pipeline.learned_rows import LearnedRows
from utils import storage
from utils.formats import NotJson, read_stamped, write_stamped
from utils.log import notice


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Quantiles(_Stored):
    """Evenly spaced `quantiles`, and how far a value may differ from one and count as the same."""

    quantiles: list[float]
    tolerance: float


class Predictions(_Stored):
    """Those for so many validation `rows`, by the names that the head watches."""

    rows: int = 0
    spreads: dict[str, Quantiles] = {}


class Importance(_Stored):
    """Each column's mean effect, largest first, on so many `rows`."""

    rows: int
    effects: dict[str, float]


class TrainingSummary(_Stored):
    """An export's record of its training. It may be empty, as a session's is.

    `importance` is by each target's prefix, and `leaderboard` as in `leaderboard.json`. The two
    columns are the job's flags.
    """

    predictions: Predictions = Predictions()
    importance: dict[str, Importance] = {}
    leaderboard: dict[str, Any] | None = None
    time_column: str | None = None
    group_column: str | None = None
    learned_rows: LearnedRows | None = None

    @classmethod
    def read(cls, path: str) -> Self:
        """The model runs without it, so damage here stops nothing."""
        try:
            return cls.model_validate(read_stamped(path)) if storage.exists(path) else cls()
        except (NotJson, ValidationError):
            notice(f"{path} is damaged, and is passed over.")
            return cls()

    def write(self, path: str) -> None:
        write_stamped(path, self.model_dump())
