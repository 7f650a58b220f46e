"""Train and evaluate: step, log, evaluate, stop early, save and resume."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from models.learner import Learner
from trainer.options import LoopOptions
from trainer.training.checkpoints import Checkpoints
from trainer.training.feed import Feed
from trainer.training.plan import Plan
from trainer.training.stepper import Stepper
from trainer.training.summaries import Summaries
from utils import storage
from utils.errors import InputError
from utils.interrupts import held_signals
from utils.log import Progress, logger
from utils.metrics import LOWER_IS_BETTER

_SECONDS_A_CALL = 1.0  # Calls shrink to about this, so that signals and clocks are heard.
_LEAST_GAIN = 1e-5


@dataclass
class State:
    """`stale` counts evaluations since the last gain. `planned` is the run's length."""

    planned: int
    step: int = 0
    best_step: int = 0
    best_score: float | None = None
    stale: int = 0


@dataclass
class Loop:
    """`score` gives the validation value of `metric` for the learner's present weights."""

    learner: Learner
    feed: Feed
    plan: Plan
    options: LoopOptions
    metric: str
    score: Callable[[], float]
    job_dir: str

    def run(self) -> dict[str, Any]:
        """Leaves the weights to export in the learner, and says how training went."""
        self._checkpoints = Checkpoints(storage.join(self.job_dir, "checkpoints"), self.options)
        self._state, self._best = State(self.plan.steps), list[Any]()
        self._resume()
        state = self._state
        if not self._is_done():
            self._summaries = Summaries(storage.join(self.job_dir, "logs"), state.step)
            with closing(Progress(self.plan.steps, state.step)) as progress:
                self._train(progress)
        ending = "early stopping" if state.step < self.plan.steps else self.plan.limit
        logger.info(f"training ended at step {state.step:,}, by {ending}")
        if not (self.options.early_stopping and self._best):
            return {"steps": state.step, "exported_step": state.step, "ended_by": ending}
        logger.info(f"keeping the weights of step {state.best_step:,}, the best on validation")
        _assign(self.learner.weights, self._best)
        return {"steps": state.step, "exported_step": state.best_step, "ended_by": ending}

    def _is_done(self) -> bool:
        stalled = self.options.early_stopping and self._state.stale >= self.options.patience
        return stalled or self._state.step >= self.plan.steps

    def _train(self, progress: Progress) -> None:
        state, stepper = self._state, Stepper(self.learner)
        evaluated, most = time.monotonic(), min(16, self.feed.batches)
        with held_signals() as signals:
            while not (self._is_done() or signals):
                steps = np.arange(state.step, min(state.step + most, self._next_stop()))
                factors, began = self.plan.schedule.factors(steps), time.monotonic()
                losses = stepper(self.feed.read(state.step, len(steps)), factors)
                speed = len(steps) / (time.monotonic() - began)
                most = int(np.clip(speed * _SECONDS_A_CALL, 16, None).clip(max=self.feed.batches))
                self._require_finite(losses)
                state.step += len(steps)
                self._record(steps + 1, losses, factors, speed, progress)
                rested = time.monotonic() - evaluated >= self.options.eval_freq
                if state.step == self.plan.steps or (
                    rested and state.step in self.plan.evaluations
                ):
                    self._evaluate(progress)
                    evaluated = time.monotonic()
                if self._checkpoints.is_due(state.step) and not self._is_done():
                    self._save()
            self._save()

    def _next_stop(self) -> int:
        step, evaluations = self._state.step, self.plan.evaluations
        every = self.options.save_checkpoints_steps or self.plan.steps
        return min(evaluations[bisect_right(evaluations, step)], (step // every + 1) * every)

    def _require_finite(self, losses: Any) -> None:
        if not np.isfinite(losses).all():
            raise self._diverged(self._state.step + 1 + int(np.isfinite(losses).argmin()))

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"the loss became NaN or infinite at step {step:,}. Try a --learning_rate below "
            f"{self.learner.rate:g}, some --warmup_steps, or the adam optimizer."
        )

    def _record(
        self, steps: Any, losses: Any, factors: Any, speed: float, progress: Progress
    ) -> None:
        """Each loss is the mean since the last record, or since this call began."""
        progress.advance(len(steps))
        rows_a_second = speed * self.plan.batch_size

        def every(interval: int) -> list[tuple[int, float]]:
            ends = np.flatnonzero(steps % interval == 0).tolist()
            return [
                (end, float(losses[max(0, end + 1 - interval) : end + 1].mean())) for end in ends
            ]

        for index, loss in every(self.options.save_summary_steps):
            rate = self.learner.rate * factors[index]
            scalars = {"loss": loss, "learning_rate": rate, "rows_per_second": rows_a_second}
            self._summaries.add(int(steps[index]), scalars)
        for index, loss in every(self.options.log_step_count_steps):
            progress.report(f"step {steps[index]:,}: loss {loss:.4f}, {rows_a_second:,.0f} rows/s")

    def _evaluate(self, progress: Progress) -> None:
        state, score = self._state, self.score()
        weights = [variable.numpy() for variable in self.learner.weights]
        if not math.isfinite(score) or not all(np.isfinite(each).all() for each in weights):
            raise self._diverged(state.step)
        self._summaries.add(state.step, {f"eval/{self.metric}": score})
        progress.report(f"step {state.step:,}: validation {self.metric} {score:.6g}")
        sign = -1 if self.metric in LOWER_IS_BETTER else 1
        gain = math.inf if state.best_score is None else sign * (score - state.best_score)
        state.stale = 0 if gain > _LEAST_GAIN * abs(score) else state.stale + 1
        if gain >= 0:
            state.best_step, state.best_score, self._best = state.step, score, weights

    def _save(self) -> None:
        arrays = [variable.numpy() for variable in self.learner.weights + self.learner.state]
        self._checkpoints.save(self._state.step, asdict(self._state), arrays + self._best)
        self._summaries.write()

    def _resume(self) -> None:
        if not (found := self._checkpoints.latest()):
            return
        facts, arrays = found
        variables = self.learner.weights + self.learner.state
        expected = variables + self.learner.weights * (facts["best_score"] is not None)
        if [tuple(each.shape) for each in expected] != [array.shape for array in arrays]:
            raise InputError(
                f"the checkpoints in {self.job_dir} are of another model. Choose another "
                "--job-dir, or pass --overwrite to start afresh."
            )
        _assign(variables, arrays[: len(variables)])
        self._state, self._best = State(**facts), arrays[len(variables) :]
        if self.plan.steps > self._state.planned:
            self._state.planned, self._state.stale = self.plan.steps, 0
        logger.info(f"resumed from step {self._state.step}")


def _assign(variables: list[Any], arrays: list[Any]) -> None:
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)
