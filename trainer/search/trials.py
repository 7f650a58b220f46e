"""Running a candidate, and keeping it in the job folder.

Only the validation estimates of each line's best few stay in memory. A model is read back if it
is chosen.
"""

import math
import time
from dataclasses import asdict, dataclass, field
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np

from input_pipeline.ops import ARRAYS
from models.ensemble import Part
from models.members.problem import Allowance, OutOfTime, Problem, Recipe
from models.members.scales import scale_for
from utils import storage
from utils.formats import Damaged, read_arrays, write_arrays
from utils.log import logger, notice
from utils.metrics import METRICS
from utils.resources import release_memory

_KEPT_OF_A_LINE = 5


@dataclass
class Trial:
    """`loss` is what its training stopped by, and `score` is `--metric`.

    A trial with an `error` has no model and no estimates.
    """

    number: int
    recipe: Recipe
    seconds: float = 0
    error: str | None = None
    loss: float | None = None
    score: float | None = None
    gain: float = 1
    settings: dict[str, Any] = field(default_factory=dict)
    microseconds: float = 0
    size: int = 0
    cut_short: bool = False
    estimates: Any = None

    @property
    def title(self) -> str:
        traits = ["generated features"] * self.recipe.generated + ["log target"] * self.recipe.log
        return ", ".join([self.recipe.name, *traits])


def member_module(recipe: Recipe) -> Any:
    """It has `fit(recipe, problem, allowance)` and `Model(recipe, problem, arrays)`."""
    return import_module(f"models.members.{recipe.kind}")


class Trials:
    def __init__(self, problem: Problem, folder: str) -> None:
        self._problem, self._folder = problem, folder
        self.all: list[Trial] = []
        for number in count(1):
            if not storage.exists(self._path(number)):
                break
            try:
                facts, arrays = read_arrays(self._path(number))
            except Damaged:
                notice(f"{self._path(number)} is damaged, so the search goes on from before it.")
                break
            facts["recipe"] = Recipe(**facts["recipe"])
            self._add(Trial(**facts), arrays)
        if self.all:
            logger.info(f"resumed from trial {len(self.all)}")

    @property
    def finished(self) -> list[Trial]:
        """Those that may still join the ensemble."""
        return [trial for trial in self.all if trial.estimates is not None]

    def run(self, recipe: Recipe, seconds: float) -> Trial:
        trial, began = Trial(len(self.all) + 1, recipe), time.monotonic()
        rival = min((each.loss or 0 for each in self.finished), default=math.inf)
        try:
            arrays = self._fit(trial, Allowance(began + seconds, rival))
        except OutOfTime:
            trial.error, arrays = "ran out of time", {}
        except Exception as error:
            logger.debug("the candidate's traceback:", exc_info=True)
            reason = (str(error).strip().splitlines() or [""])[0]
            trial.error, arrays = f"{type(error).__name__}: {reason}", {}
            notice(
                f"trial {trial.number} ({trial.title}) failed; the search goes on. {trial.error}"
            )
        release_memory()
        trial.seconds = round(time.monotonic() - began, 2)
        write_arrays(self._path(trial.number), asdict(trial), arrays)
        self._add(trial, arrays)
        return trial

    def part(self, trial: Trial, weight: float) -> Part:
        arrays = read_arrays(self._path(trial.number))[1]
        del arrays["outputs"]
        model = member_module(trial.recipe).Model(trial.recipe, self._problem, arrays)
        return Part(model, scale_for(self._problem, trial.recipe.log), trial.gain, weight)

    def _fit(self, trial: Trial, allowance: Allowance) -> dict[str, Any]:
        trained = member_module(trial.recipe).fit(trial.recipe, self._problem, allowance)
        if not np.isfinite(trained.outputs).all():
            raise FloatingPointError("its outputs are not finite")
        scale = scale_for(self._problem, trial.recipe.log)
        trial.gain = scale.best_gain(trained.outputs)
        trial.loss = scale.loss(trained.outputs, trial.gain)
        estimates = scale.estimates(ARRAYS, trained.outputs, trial.gain)
        scored = self._problem.head.scored(self._problem.scored, estimates)
        trial.score = float(METRICS[self._problem.metric](scored))
        trial.settings, trial.cut_short = trained.settings, bool(trained.cut_short)
        trial.microseconds, trial.size = float(trained.microseconds), int(trained.size)
        return trained.arrays | {"outputs": trained.outputs}

    def _add(self, trial: Trial, arrays: dict[str, Any]) -> None:
        if trial.error is None:
            scale = scale_for(self._problem, trial.recipe.log)
            trial.estimates = scale.estimates(ARRAYS, arrays["outputs"], trial.gain)
        self.all.append(trial)
        own = [each for each in self.finished if each.recipe.name == trial.recipe.name]
        if len(own) > _KEPT_OF_A_LINE:
            max(own, key=lambda each: each.loss or 0).estimates = None

    def _path(self, number: int) -> str:
        return storage.join(self._folder, f"trial-{number:04}.npz")
