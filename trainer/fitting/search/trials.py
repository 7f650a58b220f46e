"""A search's candidates and their results, kept in the job folder.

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

_KEPT_OF_A_FAMILY = 6
_FLATTENING = 0.7  # Each doubling of a training gains this share of what the one before did.


@dataclass(eq=False)
class Trial:
    """`loss` is what its training stopped by, and `score` is `--metric`.

    `slope` is the share of the loss that its last doubling of time removed, and `gain` the share of
    the ensemble's error that it removed. `seconds` leave out shared features, and `last_seconds`
    are its last slice's. `charged` is its part of the clock's time, which trials that run side by
    side share. `splits` are its trees', and `rows` those that it saw of a stream. An `error` is its
    last slice's. It then keeps the model and results of the slice before, if there was one.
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
    file_bytes: int = 0  # What its model would take in the ONNX file.
    rows: int = 0
    export_seconds: float = 0
    paused: bool = False
    estimates: Array | None = None

    def outlook(self, seconds: float = 0) -> float:
        """The loss that its curve would lead to in so many more seconds."""
        doublings = math.log2(1 + min(7, seconds / max(self.last_seconds, 0.01))) * self.paused
        worth = _FLATTENING * (1 - _FLATTENING**doublings) / (1 - _FLATTENING)
        return math.inf if self.loss is None else self.loss * (1 - self.slope) ** worth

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
        self.error, self.estimates = None, head.link(ARRAYS, progress.outputs)
        self.loss, self.slope = head.stopping_loss(rows, progress.outputs), float(progress.gain)
        self.score = head.score(data.metric, rows, self.estimates)
        self.settings, self.paused = progress.settings, bool(progress.paused)
        self.microseconds, self.rows = float(progress.microseconds), int(progress.rows)
        self.export_seconds = progress.export_seconds
        self.splits = sum(len(x.feature) for x in parts(model) if isinstance(x, Trees))
        self.file_bytes = onnx_bytes(model)
        return model


def head_variants(data: FoldData) -> list[Supervised]:
    return data.supervised.variants(data.labels[data.plan.training], data.metric)


class Trials:
    """The `constant` model is trial 0, which is always there and is not among `all`.

    A trial gets its number when its first slice ends. `running` has the seconds of the slices
    that are on workers.
    """

    def __init__(self, data: FoldData, files: TrialFiles) -> None:
        self._files, self.most_microseconds = files, data.most_microseconds
        self.heads, self.all = data.shared(head_variants), list[Trial]()
        self.running: dict[Trial, float] = {}
        self.constant, head = Trial(0, Hyperparameters("constant"), "constant"), self.heads[0]
        model = self.constant.advance(ConstantTraining(data, head), data, head, math.inf)
        self._unstored = {0: model}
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

    def of(self, family: str, *, all_rows: bool = False) -> list[Trial]:
        every = (*self.all, *(trial for trial in self.running if not trial.number))
        wanted = family, all_rows
        return [x for x in every if (x.hyperparameters.name, x.hyperparameters.all_rows) == wanted]

    def new(self, hyperparameters: Hyperparameters) -> Trial:
        traits = hyperparameters.traits + self.heads[hyperparameters.head].traits
        return Trial(0, hyperparameters, ", ".join([hyperparameters.name, *traits]))

    def adopt(self, trial: Trial, later: Trial, model: Linked | None, among: int) -> None:
        """Bring a trial up to its `later` copy, whose slice was one `among` so many at once.

        A slice that gave no `model` leaves the trial its last one.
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
        """Write the trial. Returns those of its family that go: all but `members` and the best."""
        own = self.of(trial.hyperparameters.name, all_rows=trial.hyperparameters.all_rows)
        own = [x for x in own if x.estimates is not None]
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

    def _keep(self, numbers: Collection[int]) -> None:
        for trial in self.all:
            if trial.number not in numbers:
                trial.estimates = None
