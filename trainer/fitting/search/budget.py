"""A search's limits on time and trials, and the time that it must leave for the export.

A search tries many candidate models, each of which is a *trial*, and exports an ensemble of some.
"""

import math
from collections.abc import Sequence

from input_pipeline.framings.base import framing_of
from trainer.fitting.search.trials import Trial
from trainer.loading.data import Data
from utils.background import TENSORFLOW
from utils.log import notice
from utils.resources import usable_cores
from utils.stopwatch import Stopwatch

_USUAL_LOADING = 3.5  # The seconds that importing TensorFlow takes on a usual machine.
# The time to write the report. That follows the export, but the whole run should fit the limit.
_REPORT_SECONDS = 0.9
# After a holdout, refitting a member takes about so many times as long as its trial did. It has
# more rows, but neither validates nor trains past its best.
REFIT_COST = 1.25
# At most this share of the limit is kept for replacing members' fold models by one model each.
_FOLD_REFIT_SHARE = 0.1
# The search aims to end this share of the limit early, since its last slice may run over.
_MARGIN_SHARE = 0.02
SHORTEST_SEARCH = 1.0  # Seconds, which a new search gets even past the limit.
# By default, a table of so many cells would get 10 s, and a larger one more by the square root.
# The limit is a multiple of 10 s, within these bounds.
_CELLS_FOR_TEN_SECONDS = 3000
_SHORTEST_DEFAULT, _LONGEST_DEFAULT = 30, 1800


class Budget:
    """The limits of a search. Making one gives notice of a default limit, or of one too short.

    Attributes:
        limit: The seconds for the whole job. Infinite if only the trials are limited.
        most_trials: The limit on trials, which may be infinite too.
        spent_before: The seconds that a resumed search is charged for the trials it already has.
    """

    def __init__(self, data: Data, clock: Stopwatch) -> None:
        self._clock, self._data = clock, data
        options = data.options
        self.limit = options.time_limit or math.inf
        self.most_trials = options.max_trials or math.inf
        self.spent_before = 0.0
        needed = self.for_finishing([]) + SHORTEST_SEARCH
        if not (options.time_limit or options.max_trials):
            cells = data.training_rows * len(framing_of(data.schema).example_schema.features())
            seconds = 10 * round((cells / _CELLS_FOR_TEN_SECONDS) ** 0.5)
            self.limit = min(_LONGEST_DEFAULT, max(_SHORTEST_DEFAULT, seconds))
            if data.pretrained:  # The search keeps its time.
                self.limit += 10 * math.ceil((clock.elapsed + data.pretrained_seconds) / 10)
            notice(
                f"searching for up to {self.limit} s, judging by the data's size. "
                "--time_limit changes that."
            )
        elif self.left < needed:
            notice(
                f"--time_limit {self.limit:g} cannot be kept: reading this table and exporting "
                f"even one small model take about {math.ceil(clock.elapsed + needed)} s. That "
                "model may be weak, so raise the limit."
            )

    @property
    def left(self) -> float:
        """Seconds until the export must be published."""
        return self.limit - self.spent_before - self._clock.elapsed

    @property
    def margin(self) -> float:
        """The seconds that the search leaves unplanned."""
        return _MARGIN_SHARE * self.limit if self.limit < math.inf else 0

    @property
    def most_for_fold_refits(self) -> float:
        """The most seconds that are kept for replacing fold models."""
        return _FOLD_REFIT_SHARE * self.limit

    def for_fold_refits(self, members: Sequence[Trial]) -> float:
        """Return the seconds to keep for replacing these members' fold models by one model each."""
        return min(fold_refit_seconds(members), self.most_for_fold_refits)

    def for_finishing(self, members: Sequence[Trial]) -> float:
        """Estimate the seconds to score the test rows and to export an ensemble of these members.

        The figures are costs on a usual machine: 1.8 s for any export, 0.0045 s for each input
        column, 0.3 s for each text column and once for all dates, and 5e-6 s for each split of a
        tree. A test row takes 20 microseconds, plus twice the members' cost of serving it. The sum
        is scaled by this machine's slowness, from 0.8 to 3. The time of a pretrained model has
        been measured on this machine, and is added as it is.
        """
        data = self._data
        texts = len(data.schema.features("text"))
        dates = bool(data.schema.features("datetime"))
        building = _REPORT_SECONDS + 1.8 + 0.0045 * len(data.schema.inputs) + 0.3 * (texts + dates)
        building += data.schema.framing.export_seconds
        for member in members:
            building += member.export_seconds + 5e-6 * member.splits / member.fold_models
        microseconds = 20 + 2 * sum(member.served_microseconds for member in members)
        # Loading TensorFlow is the one fixed piece of work that shows how fast this machine is.
        slowness = min(3.0, max(0.8, TENSORFLOW.seconds / _USUAL_LOADING or 1))
        loading = _USUAL_LOADING if TENSORFLOW.is_pending else 0
        testing = 1e-6 * microseconds * data.test_rows
        return slowness * (building + testing) + loading + data.pretrained_seconds


def fold_refit_seconds(trials: Sequence[Trial]) -> float:
    """Estimate the seconds to replace these trials' fold models, each trial's by one model.

    A trial trained its folds side by side, one on each core. Its new model takes as long as one
    fold did, and the trials' new models train side by side too.
    """
    cores = usable_cores()
    seconds = [
        trial.seconds * min(trial.fold_models, cores) / trial.fold_models
        for trial in trials
        if trial.fold_models > 1
    ]
    return max(max(seconds, default=0), sum(seconds) / cores)
