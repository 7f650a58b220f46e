"""Training a search's candidates in this process, one slice of time after another.

A search tries many models. A candidate is a family of models, such as boosted trees, with one set
of hyperparameters. Its trial is the record of its results so far. A slice is a stretch of training
time, after which a training may pause and go on later.
"""

import time
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from models.learners.contract import Learner, OutOfTime, Training
from models.learners.fold_data import FoldData
from models.nodes.ensemble import Linked
from trainer.fitting.search.families import Hyperparameters
from trainer.fitting.search.portfolio import builtin_families, requested_families
from trainer.fitting.search.trials import Trial, head_variants
from trainer.job.options import TrainOptions
from utils.log import logger
from utils.resources import granted_cores, release_memory


@dataclass(frozen=True)
class SliceResult:
    """A copy of a trial after one more slice. `model` is None if the slice ended in an error."""

    trial: Trial
    model: Linked | None


class Runner:
    """Trains candidates on one set of folds.

    It keeps the last paused training of each family, so that the training can go on. A copy of the
    runner on a Dask worker has no paused trainings, and cannot read the rows that are on disk.

    Attributes:
        requested: The families of `--candidates`.
        builtin: The families that the search tries unasked.
        families: Both kinds, by name.
    """

    def __init__(self, options: TrainOptions, data: FoldData) -> None:
        self._options, self._data = options, data
        self.requested, self.builtin = requested_families(options), builtin_families(options, data)
        self.families = {family.name: family for family in self.requested + self.builtin}
        self._paused: dict[str, tuple[Hyperparameters, Training]] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Runner, (self._options, replace(self._data, stream=None))

    def learner(self, candidate: Hyperparameters) -> Learner:
        """Return the learner of the candidate's family, with the candidate's settings."""
        family = self.families[candidate.name]
        return family.learner_for(candidate.settings, all_rows=candidate.all_rows)

    def run(self, trial: Trial, seconds: float, left: float) -> SliceResult:
        """Train a copy of a trial for one more slice. A failure becomes that copy's `error`.

        The slice lasts `seconds`, not counting the training's set-up. It is cut short so that the
        set-up and the slice together take no more than `left` seconds.
        """
        data, candidate = self._data, trial.hyperparameters
        trial = replace(trial)
        began = time.monotonic() - data.shared_seconds  # Making shared features is not counted.
        deadline = time.monotonic() + left
        paused_candidate, training = self._paused.pop(candidate.name, (None, None))
        if paused_candidate != candidate:
            training = None
        # The head is the task and its loss. A variant may learn the labels on another scale.
        head = data.shared(head_variants)[candidate.head]
        model = None
        try:
            training = training or self.learner(candidate).start(data, head, candidate.seed)
            model = trial.advance(training, data, head, min(seconds, deadline - time.monotonic()))
        except OutOfTime:
            trial.error, trial.paused, trial.last_seconds = "ran out of time", True, seconds
        except Exception as error:
            logger.debug("the candidate's traceback:", exc_info=True)
            reason = (str(error).strip().splitlines() or [""])[0]
            trial.error, trial.paused = f"{type(error).__name__}: {reason}", False
        if training and trial.paused:
            self._paused[candidate.name] = candidate, training
        del training
        release_memory()
        trial.seconds = round(trial.seconds + time.monotonic() - data.shared_seconds - began, 2)
        return SliceResult(trial, model)

    def run_on_worker(self, threads: int, trial: Trial, seconds: float, left: float) -> SliceResult:
        """Do what `run` does, within a Dask worker's threads."""
        with granted_cores(threads), threadpool_limits(1, "blas"):
            return self.run(trial, seconds, left)

    def close(self) -> None:
        """Free the trainings that could have gone on."""
        self._paused.clear()
