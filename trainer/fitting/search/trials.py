"""Running a candidate, and keeping it in the job folder.

Only the validation estimates of each family's best few stay in memory. A model is read back if it
is chosen.
"""

import math
import time
from dataclasses import asdict, dataclass, field
from itertools import count

import numpy as np

from input_pipeline.ops import ARRAYS
from models.learners.contract import Learner, OutOfTime, Settings, TimeBudget
from models.learners.fold_data import FoldData
from models.model import restored_value
from models.nodes.ensemble import Linked
from trainer.fitting.search.portfolio import Hyperparameters
from utils import storage
from utils.arrays import Array, Arrays
from utils.formats import Damaged, read_arrays, write_arrays
from utils.frozen import Description, Frozen, described
from utils.log import logger, notice
from utils.resources import release_memory

_KEPT_OF_A_FAMILY = 5


@dataclass
class Trial:
    """`loss` is what its training stopped by, and `score` is `--metric`.

    A trial with an `error` has no model and no estimates.
    """

    number: int
    hyperparameters: Hyperparameters
    title: str = ""
    seconds: float = 0
    error: str | None = None
    loss: float | None = None
    score: float | None = None
    settings: Settings = field(default_factory=dict)
    microseconds: float = 0
    size: int = 0
    cut_short: bool = False
    estimates: Array | None = None


class Trials:
    """A trial's file holds its whole model, except for arrays that an earlier file holds."""

    def __init__(self, data: FoldData, folder: str) -> None:
        self._data, self._folder = data, folder
        self.heads = data.supervised.variants(data.labels[data.plan.training], data.metric)
        self.all: list[Trial] = []
        self._homes: dict[str, int] = {}
        self._shared: dict[str, Frozen] = {}
        for path in map(self._path, count(1)):
            if not storage.exists(path):
                break
            try:
                facts, arrays = read_arrays(path)
            except Damaged:
                notice(f"{path} is damaged, so the search goes on from before it.")
                break
            if "model" not in facts:  # Format version 1 stored no features with a trial.
                notice(
                    f"the trials from {path} on are an earlier release's, and are trained again."
                )
                break
            del facts["model"]
            facts["hyperparameters"] = Hyperparameters(**facts["hyperparameters"])
            self._add(Trial(**facts), arrays)
        if self.all:
            logger.info(f"resumed from trial {len(self.all)}")

    @property
    def finished(self) -> list[Trial]:
        """Those that may still join the ensemble."""
        return [trial for trial in self.all if trial.estimates is not None]

    def run(self, hyperparameters: Hyperparameters, learner: Learner, seconds: float) -> Trial:
        traits = ["generated features"] * hyperparameters.generated + self.heads[
            hyperparameters.head
        ].traits
        trial = Trial(
            len(self.all) + 1, hyperparameters, ", ".join([hyperparameters.name, *traits])
        )
        rival = min((each.loss or 0 for each in self.finished), default=math.inf)
        began, model, arrays = time.monotonic(), Description(), Arrays()
        try:
            model, arrays = self._fit(trial, learner, TimeBudget(began + seconds, rival))
        except OutOfTime:
            trial.error = "ran out of time"
        except Exception as error:
            logger.debug("the candidate's traceback:", exc_info=True)
            reason = (str(error).strip().splitlines() or [""])[0]
            trial.error = f"{type(error).__name__}: {reason}"
            notice(
                f"trial {trial.number} ({trial.title}) failed; the search goes on. {trial.error}"
            )
        release_memory()
        trial.seconds = round(time.monotonic() - began, 2)
        new = {key: array for key, array in arrays.items() if key not in self._homes}
        write_arrays(self._path(trial.number), asdict(trial) | {"model": model}, new)
        self._add(trial, new)
        return trial

    def member(self, trial: Trial) -> Linked:
        """The trial's model. Members share the features that they have in common."""
        facts, arrays = read_arrays(self._path(trial.number))
        for number in {self._homes[key] for key in facts["model"]["arrays"] if key not in arrays}:
            arrays |= read_arrays(self._path(number))[1]
        return restored_value(facts["model"], arrays, self._shared)

    def _fit(
        self, trial: Trial, learner: Learner, budget: TimeBudget
    ) -> tuple[Description, Arrays]:
        data, head, rows = (
            self._data,
            self.heads[trial.hyperparameters.head],
            self._data.plan.validation,
        )
        training = learner.start(data, head, trial.hyperparameters.seed)
        progress = training.advance(budget)
        if not np.isfinite(progress.outputs).all():
            raise FloatingPointError("its outputs are not finite")
        head = head.corrected(rows, progress.outputs)
        estimates = head.link(ARRAYS, progress.outputs)
        model, arrays = described(Linked(training.model(), head))
        trial.loss = head.stopping_loss(rows, progress.outputs)
        trial.score = head.score(data.metric, rows, estimates)
        trial.settings, trial.cut_short = progress.settings, bool(progress.cut_short)
        trial.microseconds, trial.size = float(progress.microseconds), int(progress.size)
        return model, arrays | {"estimates": estimates}

    def _add(self, trial: Trial, arrays: Arrays) -> None:
        trial.estimates = arrays.pop("estimates", None)
        self._homes |= dict.fromkeys(arrays, trial.number)
        self.all.append(trial)
        own = [
            each
            for each in self.finished
            if each.hyperparameters.name == trial.hyperparameters.name
        ]
        if len(own) > _KEPT_OF_A_FAMILY:
            max(own, key=lambda each: each.loss or 0).estimates = None

    def _path(self, number: int) -> str:
        return storage.join(self._folder, f"trial-{number:04}.npz")
