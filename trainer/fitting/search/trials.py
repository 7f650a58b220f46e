"""Running a candidate slice by slice, and keeping it in the job folder.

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
from models.learners.constant import ConstantLearner
from models.learners.contract import Learner, OutOfTime, Settings, TimeBudget, Training
from models.learners.fold_data import FoldData
from models.nodes.ensemble import Linked
from trainer.fitting.search.families import Hyperparameters
from trainer.fitting.search.trial_files import TrialFiles
from utils.arrays import Array
from utils.frozen import parts
from utils.log import logger, notice
from utils.resources import release_memory

_KEPT_OF_A_FAMILY = 6
_FLATTENING = 0.7  # Each doubling of a training gains this share of what the one before did.


@dataclass(eq=False)
class Trial:
    """`loss` is what its training stopped by, and `score` is `--metric`.

    `slope` is the share of the loss that its last doubling of time removed, and `gain` the share of
    the ensemble's error that it removed. `seconds` leave out shared features, and `last_seconds`
    are its last slice's. `splits` are its trees'. With an `error`, it has no model or estimates.
    """

    number: int
    hyperparameters: Hyperparameters
    title: str = ""
    seconds: float = 0
    last_seconds: float = 0
    error: str | None = None
    loss: float | None = None
    slope: float = 0
    score: float | None = None
    gain: float = 0
    settings: Settings = field(default_factory=dict)
    microseconds: float = 0
    splits: int = 0
    export_seconds: float = 0
    paused: bool = False
    estimates: Array | None = None

    def outlook(self, seconds: float = 0) -> float:
        """The loss that its curve would lead to in so many more seconds."""
        doublings = math.log2(1 + min(7, seconds / max(self.last_seconds, 0.01))) * self.paused
        worth = _FLATTENING * (1 - _FLATTENING**doublings) / (1 - _FLATTENING)
        return math.inf if self.loss is None else self.loss * (1 - self.slope) ** worth


class Trials:
    """The `constant` model is trial 0, which is always there and is not among `all`."""

    def __init__(self, data: FoldData, files: TrialFiles) -> None:
        self._data, self._files, self.most_microseconds = data, files, data.most_microseconds
        self.heads = data.supervised.variants(data.labels[data.plan.training], data.metric)
        self.all: list[Trial] = []
        self._paused: dict[str, tuple[Trial, Training]] = {}  # At most one of each family.
        self._unstored: dict[int, Linked] = {}
        self.constant = Trial(0, Hyperparameters("constant"), "constant")
        self._advance(self.constant, ConstantLearner().start(data, self.heads[0], 0), math.inf)
        for facts, estimates, kept in files.earlier():
            facts["hyperparameters"] = Hyperparameters(**facts["hyperparameters"])
            trial = replace(Trial(**facts), estimates=estimates)
            self.all[trial.number - 1 : trial.number] = [trial]
            self._keep(kept)
        if self.all:
            logger.info(f"resumed from trial {len(self.all)}")

    @property
    def finished(self) -> list[Trial]:
        """Those that may still join the ensemble."""
        return [trial for trial in self.all if trial.estimates is not None]

    def of(self, family: str) -> list[Trial]:
        return [trial for trial in self.all if trial.hyperparameters.name == family]

    def can_go_on(self, trial: Trial) -> bool:
        return any(trial is paused for paused, _ in self._paused.values())

    def new(self, hyperparameters: Hyperparameters) -> Trial:
        traits = hyperparameters.traits + self.heads[hyperparameters.head].traits
        title = ", ".join([hyperparameters.name, *traits])
        self.all.append(Trial(len(self.all) + 1, hyperparameters, title))
        return self.all[-1]

    def run(self, trial: Trial, learner: Learner, seconds: float, deadline: float) -> None:
        """One more slice. Its `seconds` count from when it is set up, but end by the `deadline`."""
        data, own = self._data, trial.hyperparameters
        began, paused = time.monotonic() - data.shared_seconds, self._paused.pop(own.name, None)
        training, paused = paused[1] if paused and paused[0] is trial else None, None
        try:
            training = training or learner.start(data, self.heads[own.head], own.seed)
            self._advance(trial, training, min(seconds, deadline - time.monotonic()))
        except OutOfTime:
            trial.error, trial.paused, trial.last_seconds = "ran out of time", True, seconds
        except Exception as error:
            logger.debug("the candidate's traceback:", exc_info=True)
            reason = (str(error).strip().splitlines() or [""])[0]
            trial.error, trial.paused = f"{type(error).__name__}: {reason}", False
            trial.loss = trial.score = trial.estimates = None
            notice(
                f"trial {trial.number} ({trial.title}) failed; the search goes on. {trial.error}"
            )
        if training and trial.paused:
            self._paused[own.name] = trial, training
        del training
        release_memory()
        trial.seconds = round(trial.seconds + time.monotonic() - data.shared_seconds - began, 2)

    def store(self, trial: Trial, members: Collection[int]) -> list[Trial]:
        """Write the trial. Returns those of its family that go: all but `members` and the best."""
        own = [x for x in self.of(trial.hyperparameters.name) if x.estimates is not None]
        own.sort(key=lambda x: (x.number not in members, x.loss))
        dropped = [x for x in own[_KEPT_OF_A_FAMILY:] if x.number not in members]
        self._keep(kept := [x.number for x in self.finished if x not in dropped])
        model = self._unstored.pop(trial.number, None)
        facts = asdict(replace(trial, estimates=None))
        self._files.add(facts, model if trial.number in kept else None, trial.estimates, kept)
        return dropped

    def member(self, trial: Trial) -> Linked:
        """The trial's model. Members share the features that they have in common."""
        return self._unstored.get(trial.number) or self._files.model(trial.number)

    def close(self) -> None:
        """Free the trainings that could have gone on."""
        self._paused.clear()

    def _advance(self, trial: Trial, training: Training, seconds: float) -> None:
        began, rows = time.monotonic(), self._data.plan.validation
        progress = training.advance(TimeBudget(began + seconds))
        trial.last_seconds = round(time.monotonic() - began, 2)
        if not np.isfinite(progress.outputs).all():
            raise FloatingPointError("its outputs are not finite")
        head = self.heads[trial.hyperparameters.head].corrected(rows, progress.outputs)
        self._unstored[trial.number] = model = Linked(training.model(), head)
        trial.error, trial.estimates = None, head.link(ARRAYS, progress.outputs)
        trial.loss = head.stopping_loss(rows, progress.outputs)
        trial.slope = float(progress.gain)
        trial.score = head.score(self._data.metric, rows, trial.estimates)
        trial.settings, trial.paused = progress.settings, bool(progress.paused)
        trial.microseconds = float(progress.microseconds)
        trial.export_seconds = progress.export_seconds
        trial.splits = sum(len(x.feature) for x in parts(model) if isinstance(x, Trees))

    def _keep(self, numbers: Collection[int]) -> None:
        for trial in self.all:
            if trial.number not in numbers:
                trial.estimates = None
