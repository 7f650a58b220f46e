"""How much of a search is left."""

import math
from collections.abc import Sequence

from input_pipeline.framings.base import framing_of
from trainer.fitting.search.trials import Trial
from trainer.loading.data import Data
from utils.background import TENSORFLOW
from utils.log import notice
from utils.stopwatch import Stopwatch

_USUAL_LOADING = 3.5
_REPORT = 1.2  # It follows the export, but the whole run should about fit the limit.
SHORTEST_SEARCH = 1.0  # Seconds, which a new search gets even past the limit.


class Budget:
    """A resumed search is charged for the trials that it already has, as `spent_before`."""

    def __init__(self, data: Data, clock: Stopwatch) -> None:
        self._clock, self._data, options = clock, data, data.options
        self.most_trials, self.spent_before = options.max_trials or math.inf, 0.0
        self.limit = options.time_limit or math.inf
        if not (options.time_limit or options.max_trials):
            cells = data.training_rows * len(framing_of(data.schema).example_schema.features())
            self.limit = min(1800, 10 * round(max(3, (cells / 3000) ** 0.5)))
            notice(
                f"searching for up to {self.limit} s, judging by the data's size. "
                "--time_limit changes that."
            )
        elif self.left < (needed := self.for_finishing([]) + SHORTEST_SEARCH):
            notice(
                f"--time_limit {self.limit:g} cannot be kept: reading this table and exporting "
                f"even one small model take about {math.ceil(clock.elapsed + needed)} s. That "
                "model may be weak, so raise the limit."
            )

    @property
    def left(self) -> float:
        """Seconds until the export must be published."""
        return self.limit - self.spent_before - self._clock.elapsed

    def for_finishing(self, members: Sequence[Trial]) -> float:
        """What scoring the test rows and exporting an ensemble like this one would take."""
        data = self._data
        texts = len(data.schema.features("text"))
        dates = bool(data.schema.features("datetime"))
        building = _REPORT + 1.8 + 0.0045 * len(data.schema.inputs) + 0.3 * (texts + dates)
        building += data.schema.framing.export_seconds
        building += sum(each.export_seconds + 5e-6 * each.splits for each in members)
        microseconds = 20 + 2 * sum(member.microseconds for member in members)
        # Loading TensorFlow is the one fixed piece of work that shows how fast this machine is.
        slowness = min(3.0, max(0.8, TENSORFLOW.seconds / _USUAL_LOADING or 1))
        loading = _USUAL_LOADING * TENSORFLOW.is_pending
        return slowness * (building + 1e-6 * microseconds * data.test_rows) + loading
