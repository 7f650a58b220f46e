"""How much of a search is left."""

import math
from collections.abc import Sequence

from input_pipeline.transform import transform_of
from trainer.fitting.search.trials import Trial
from trainer.loading.data import Data
from utils.log import notice
from utils.stopwatch import Stopwatch

_REPORT = 1.3  # It follows the export, but the whole run should fit the limit.
_SHORTEST_TRIAL = 1.0


class Budget:
    """A resumed search is charged for the trials that it already has."""

    def __init__(self, data: Data, clock: Stopwatch, earlier: Sequence[Trial]) -> None:
        self._clock, self._data, options = clock, data, data.options
        self._most_trials = options.max_trials or math.inf
        self.limit = options.time_limit or math.inf
        if not (options.time_limit or options.max_trials):
            cells = data.held_rows * len(transform_of(data.schema).schema.features())
            self.limit = min(1800, 10 * round(max(3, (cells / 3000) ** 0.5)))
            notice(
                f"searching for up to {self.limit} s, judging by the data's size. "
                "--time_limit changes that."
            )
        self._spent_before = sum(trial.seconds for trial in earlier)
        # Loading TensorFlow is the one fixed piece of work that shows how fast this machine is.
        self._slowness = min(3.0, max(1.0, clock.seconds.get("load TensorFlow", 0) / 3.5))

    @property
    def left(self) -> float:
        """Seconds until the export must be published."""
        return self.limit - self._spent_before - self._clock.elapsed

    def for_finishing(self, members: Sequence[Trial]) -> float:
        """What scoring the test rows and exporting an ensemble like this one would take."""
        data = self._data
        boosted = sum("rounds" in member.settings for member in members)
        building = (
            _REPORT + 2.4 + 0.004 * len(data.schema.inputs) + 0.15 * len(members) + 0.35 * boosted
        )
        building += 7e-8 * sum(member.size for member in members)
        microseconds = 20 + 3 * sum(member.microseconds for member in members)
        rereading = self._clock.seconds["read"] if data.test_rows else 0
        return self._slowness * (building + 1e-6 * microseconds * data.test_rows) + rereading

    def allows(self, trials: int, seconds: float) -> bool:
        return trials < self._most_trials and seconds >= _SHORTEST_TRIAL
