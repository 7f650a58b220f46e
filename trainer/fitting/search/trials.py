"""A search's trials: its candidates with their results, kept in the job folder.

A trial trains in one or more *slices* of time. Its *estimates* are its predictions, such as class
probabilities. The *head* is the task, with its loss. A *family* is a kind of model, such as boosted
trees, and the *ensemble* is the blend of trials' models that the search ends with.

Only the validation estimates of each family's best few stay in memory. A model is read back if it
is chosen.
"""

import math
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from input_pipeline.ops import ARRAYS
from input_pipeline.ops.trees import Trees
from models.backends.onnx.size import onnx_bytes
from models.heads.base import Supervised
from models.learners.constant import ConstantTraining
from models.learners.contract import Settings, TimeBudget, Training
from models.learners.fold_data import FoldData
from models.nodes.ensemble import Linked
from trainer.fitting.search.families import Hyperparameters
from trainer.fitting.search.trial_files import TrialFiles
from utils.arrays import Array
from utils.frozen import parts
from utils.log import logger, notice

_KEPT_PER_FAMILY = 6  # Bounds the memory, and the work of choosing an ensemble.
_MOST_FORESEEN = 7  # A curve is extrapolated over at most so many times its last slice.
_FLATTENING = 0.7  # Each doubling of a training gains this share of what the one before did.

# This candidate is not the baseline of the same name. It repeats the last season too, but its
# quantiles are fitted, and it knows which days are closed. Checkpoints store the name on the left.
_DISTINCT_TITLES = {"seasonal naive": "last season"}


@dataclass(eq=False)
class Trial:
    """One candidate and its results so far. Trial files store these fields by name.

    Attributes:
        number: From 1, in the order that first slices ended. 0 before that, and for the constant.
        title: Its name in the log and on the leaderboard.
        seconds: Its time so far, without that for features that trials share.
        last_seconds: The time of its last slice.
        charged: The seconds of the search's budget that it used. A slice that ran on one of n
            workers counts for 1/n of its time.
        error: Why its last slice failed. It then keeps any model and results of the slice before.
        loss: The validation loss that its training stops by.
        slope: The share of that loss which the last doubling of its time removed.
        score: Its validation value of `--metric`.
        gain: The share of the ensemble's error that it removed.
        settings: The settings with which its learner repeats the run without validation rows, such
            as the number of rounds at which it stopped.
        microseconds: What one row is estimated to cost to serve.
        splits: How many splits its trees have.
        file_bytes: What its model would take in the ONNX file.
        rows: How many rows it saw, if it learned from disk.
        export_seconds: What its model adds to the time of an export, apart from tree splits.
        fold_models: How many folds' models the export is to replace by one, or 1 if it serves the
            model as it is. `microseconds`, `splits` and `file_bytes` count all of those.
        paused: Whether its training could go on.
        estimates: Its predictions for the validation rows, while it may still join the ensemble.
    """

    number: int
    hyperparameters: Hyperparameters
    title: str = ""
    seconds: float = 0
    last_seconds: float = 0
    charged: float = 0
    error: str | None = None
    loss: float | None = None
    slope: float = 0
    score: float | None = None
    gain: float = 0
    settings: Settings = field(default_factory=dict)
    microseconds: float = 0
    splits: int = 0
    file_bytes: int = 0
    rows: int = 0
    export_seconds: float = 0
    fold_models: int = 1
    paused: bool = False
    estimates: Array | None = None

    @property
    def for_refit(self) -> Hyperparameters:
        """The candidate that repeats this trial's training without validation rows."""
        return replace(self.hyperparameters, settings=self.hyperparameters.settings | self.settings)

    @property
    def served_microseconds(self) -> float:
        """What one row is estimated to cost in the export."""
        return self.microseconds / self.fold_models

    def projected_loss(self, seconds: float = 0) -> float:
        """Return the loss that its learning curve would lead to in so many more seconds."""
        if self.loss is None:
            return math.inf
        if not self.paused:
            return self.loss
        doublings = math.log2(1 + min(_MOST_FORESEEN, seconds / max(self.last_seconds, 0.01)))
        # A geometric series: what those doublings gain, as a multiple of what the last one did.
        worth = _FLATTENING * (1 - _FLATTENING**doublings) / (1 - _FLATTENING)
        return self.loss * (1 - self.slope) ** worth

    def advance(
        self, training: Training, data: FoldData, head: Supervised, seconds: float
    ) -> Linked:
        """Train for so long, take note of the result, and return the model."""
        began, rows = time.monotonic(), data.plan.validation
        progress = training.advance(TimeBudget(began + seconds))
        self.last_seconds = round(time.monotonic() - began, 2)
        if not np.isfinite(progress.outputs).all():
            raise FloatingPointError("its outputs are not finite")
        head = head.corrected(rows, progress.outputs)
        model = Linked(training.model(), head)
        self.error = None
        self.estimates = head.link(ARRAYS, progress.outputs)
        self.loss = head.stopping_loss(rows, progress.outputs)
        self.slope = float(progress.gain)
        self.score = head.score(data.metric, rows, self.estimates)
        self.settings, self.paused = progress.settings, bool(progress.paused)
        self.microseconds, self.rows = float(progress.microseconds), int(progress.rows)
        self.export_seconds, self.fold_models = progress.export_seconds, progress.fold_models
        self.splits = sum(len(x.feature) for x in parts(model) if isinstance(x, Trees))
        self.file_bytes = onnx_bytes(model)
        return model


def head_variants(data: FoldData) -> list[Supervised]:
    """Return the forms of the job's head that candidates may learn, such as other label scales."""
    return data.supervised.variants(data.labels[data.plan.training], data.metric)


class Trials:
    """All of a search's trials, starting with any that its files hold from an earlier run.

    Attributes:
        all: The trials in the order of their numbers, from 1.
        constant: Trial 0, the constant model. It is always there, and is not among `all`.
        running: The trials that workers are training, with their slices' seconds.
        heads: The variants of the head that candidates may learn.
    """

    def __init__(self, data: FoldData, files: TrialFiles) -> None:
        self._files, self.most_microseconds = files, data.most_microseconds
        self.heads = data.shared(head_variants)
        self.all: list[Trial] = []
        self.running: dict[Trial, float] = {}
        self.constant = Trial(0, Hyperparameters("constant"), "constant")
        head = self.heads[0]
        model = self.constant.advance(ConstantTraining(data, head), data, head, math.inf)
        self._unstored = {0: model}  # By trial number, the models that no file holds yet.
        for facts, estimates, kept in files.earlier():
            facts["hyperparameters"] = Hyperparameters(**facts["hyperparameters"])
            trial = replace(Trial(**facts), estimates=estimates)
            self.all[trial.number - 1 : trial.number] = [trial]  # Replaces it, or appends it.
            self._keep(kept)
        if self.all:
            logger.info(f"resumed from trial {len(self.all)}")

    @property
    def finished(self) -> list[Trial]:
        """The trials that have a model, and may still join the ensemble."""
        return [trial for trial in self.all if trial.estimates is not None]

    def of(self, family: str, *, all_rows: bool = False) -> list[Trial]:
        """Return a family's trials, running ones included.

        They are those on the rows in memory, or with `all_rows` those that learn from disk.
        """
        trials = [*self.all, *(trial for trial in self.running if not trial.number)]
        wanted = family, all_rows
        return [x for x in trials if (x.hyperparameters.name, x.hyperparameters.all_rows) == wanted]

    def new(self, hyperparameters: Hyperparameters) -> Trial:
        """Return a trial for this candidate. It is not counted until `adopt` gives it a result."""
        traits = hyperparameters.traits + self.heads[hyperparameters.head].traits
        title = _DISTINCT_TITLES.get(hyperparameters.name, hyperparameters.name)
        return Trial(0, hyperparameters, ", ".join([title, *traits]))

    def adopt(self, trial: Trial, later: Trial, model: Linked | None, among: int) -> None:
        """Update a trial with the result of a slice, and number it if that was its first.

        Args:
            trial: The trial as it was before the slice.
            later: The copy of it that ran the slice.
            model: The slice's model. If it is None, the trial keeps its last model.
            among: How many slices could run at once, and so shared the clock's time.
        """
        self.running.pop(trial, None)
        if not trial.number:
            self.all.append(trial)
        charged = trial.charged + (later.seconds - trial.seconds) / among
        number = trial.number or len(self.all)
        if model:
            vars(trial).update(vars(later), number=number, charged=charged)
            self._unstored[number] = model
            return
        trial.number, trial.charged = number, charged
        trial.error, trial.paused = later.error, later.paused
        trial.seconds, trial.last_seconds = later.seconds, later.last_seconds
        outcome = "the search goes on"
        if trial.estimates is not None:
            self._unstored[number] = self.member(trial)  # Its newest file must hold its model.
            outcome = "it keeps the model that it had"
        if not trial.paused:
            notice(f"trial {number} ({trial.title}) failed; {outcome}. {trial.error}")

    def store(self, trial: Trial, members: Collection[int]) -> list[Trial]:
        """Write a trial to a file, and drop the estimates of its family's weaker trials.

        The family's best few stay, and so do `members`, the numbers of the ensemble's trials.
        Returns the trials whose estimates were dropped.
        """
        candidate = trial.hyperparameters
        family = self.of(candidate.name, all_rows=candidate.all_rows)
        family = [x for x in family if x.estimates is not None]
        family.sort(key=lambda x: (x.number not in members, x.loss))
        dropped = [x for x in family[_KEPT_PER_FAMILY:] if x.number not in members]
        kept = [x.number for x in self.finished if x not in dropped]
        self._keep(kept)
        model = self._unstored.pop(trial.number, None)
        facts = asdict(replace(trial, estimates=None))
        self._files.add(facts, model if trial.number in kept else None, trial.estimates, kept)
        return dropped

    def member(self, trial: Trial) -> Linked:
        """Return the trial's model. Models read from files share the parts they have in common."""
        return self._unstored.get(trial.number) or self._files.model(trial.number)

    def _keep(self, numbers: Collection[int]) -> None:
        """Drop the estimates of all other trials, which bars them from the ensemble."""
        for trial in self.all:
            if trial.number not in numbers:
                trial.estimates = None
