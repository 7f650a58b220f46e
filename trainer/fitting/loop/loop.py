"""Train and evaluate: step, log, evaluate, stop early, save and resume."""

import errno
import math
import time
from bisect import bisect_right
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field

import numpy as np

from models.learners.contract import TimeBudget
from trainer.fitting.loop.checkpoints import Checkpoints
from trainer.fitting.loop.feed import Epochs, Feed
from trainer.fitting.loop.plan import StepPlan
from trainer.fitting.loop.stepper import Stepper
from trainer.job.distribution.team import Team
from trainer.job.option_groups import LoopOptions
from trainer.job.run import Run
from trainer.job.summaries import Summaries
from utils.arrays import Array
from utils.errors import InputError
from utils.frozen import Description
from utils.interrupts import held_signals
from utils.log import Progress, logger
from utils.metrics import HIGHER_IS_BETTER
from utils.tensorflow import tf

_SECONDS_A_CALL = 1.0  # Calls shrink to about this, so that signals and clocks are heard.
_BUFFER_BYTES = 32_000_000
_LEAST_GAIN = 1e-5


@dataclass
class State:
    """`stale` counts evaluations since the last gain. `planned` is the run's length.

    `curve` has each evaluation's step, mean training loss and score. `losses` is their sum since.
    """

    planned: int
    step: int = 0
    best_step: int = 0
    best_score: float | None = None
    stale: int = 0
    losses: float = 0
    curve: list[list[float]] = field(default_factory=list)


class Loop:
    """`score` gives the validation value of `metric` at a step, for the present weights.

    The first of the stepper's networks is the one that is scored and saved. Several loops may take
    turns on it. A loop with a `run` logs, saves and resumes, and every member of the team runs it:
    the chief's scores and clock decide for all, and it writes.
    """

    def __init__(
        self,
        stepper: Stepper,
        epochs: Epochs,
        plan: StepPlan,
        options: LoopOptions,
        metric: str,
        score: Callable[[int], float],
        run: Run | None,
    ) -> None:
        self._stepper, self._network, self.epochs, self.plan = (
            stepper,
            stepper.networks[0],
            epochs,
            plan,
        )
        self._options, self._metric, self._score = options, metric, score
        self._team, self._logs = run.team if run else Team(), bool(run)
        self._folder = run.folder if run and run.team.is_chief else None
        self._checkpoints = self._folder and Checkpoints(self._folder.checkpoints, options)
        self.state, self._best = State(plan.steps), list[Array]()
        self._resume()
        if self._team.replicas > 1:
            self._start_alike()
        self._paused = self._arrays()

    @property
    def is_done(self) -> bool:
        stalled = self._options.early_stopping and self.state.stale >= self._options.patience
        return stalled or self.state.step >= self.plan.steps

    @property
    def facts(self) -> Description:
        """How training went."""
        step, best = self.state.step, self._options.early_stopping and self._best
        return {
            "steps": step,
            "exported_step": self.state.best_step if best else step,
            "ended_by": "early stopping" if step < self.plan.steps else self.plan.limit,
        }

    def advance(self, budget: TimeBudget) -> None:
        """Train until done or out of time, and leave the weights to export in the network."""
        if not self.is_done:
            self._restore(asdict(self.state), self._paused)
            self._summaries = Summaries(
                self._folder.logs if self._folder else None, self.state.step
            )
            with closing(Progress(self.plan.steps, self.state.step, shown=self._logs)) as progress:
                self._train(progress, budget)
            self._paused = self._arrays()
        self.assign_best()

    def assign_best(self) -> None:
        weights, best = self._network.weights, self._options.early_stopping and self._best
        _assign(weights, best or self._paused[: len(weights)])

    def _train(self, progress: Progress, budget: TimeBudget) -> None:
        state, feed = self.state, self._feed()
        most, evaluated, interrupted, late = min(16, feed.batches), time.monotonic(), False, False
        with held_signals() as signals:
            while not (self.is_done or interrupted or late):
                steps = np.arange(state.step, min(state.step + most, self._next_stop()))
                factors, began = self.plan.schedule.factors(steps), time.monotonic()
                losses = self._stepper(feed.read(state.step, len(steps)), factors)
                now, late = time.monotonic(), budget.left < 0
                views = self._team.all_gather(
                    len(steps) / (now - began), now - evaluated, len(signals)
                )
                (speed, rest, _), interrupted = views[0], bool(views[:, 2].any())
                most = int(
                    np.clip(speed * min(_SECONDS_A_CALL, budget.left), 16, None).clip(
                        max=feed.batches
                    )
                )
                self._require_finite(losses)
                state.step += len(steps)
                state.losses += float(losses.sum())
                self._record(steps + 1, losses, factors, speed, progress)

                due = rest >= self._options.eval_freq and state.step in self.plan.evaluations
                if due or late or state.step == self.plan.steps:
                    self._evaluate(progress)
                    evaluated = time.monotonic()
                if self._checkpoints and self._checkpoints.is_due(state.step) and not self.is_done:
                    self._save()
            self._save()
            if interrupted:
                self._team.all_gather(0)  # Nobody leaves before the chief has saved.
        if interrupted:
            raise OSError(errno.EINTR, "another replica was interrupted. Start all again to resume")

    def _feed(self) -> Feed:
        plan, width = self.plan, 2 + sum(self._network.encoder.widths.values())
        between_evaluations = math.ceil(plan.steps / len(plan.evaluations))
        fitting = _BUFFER_BYTES // (4 * plan.rows_a_step * width)
        steps = max(1, min(self._options.buffer_size, between_evaluations, fitting))
        return Feed(self.epochs, plan.rows_a_step // self._team.size, steps)

    def _next_stop(self) -> int:
        step, evaluations = self.state.step, self.plan.evaluations
        every = self._options.save_checkpoints_steps or self.plan.steps
        return min(evaluations[bisect_right(evaluations, step)], (step // every + 1) * every)

    def _require_finite(self, losses: Array) -> None:
        if not np.isfinite(losses).all():
            raise self._diverged(self.state.step + 1 + int(np.isfinite(losses).argmin()))

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"the loss became NaN or infinite at step {step:,}. Try a --learning_rate below "
            f"{self._network.rate:g}, some --warmup_steps, or the adam optimizer."
        )

    def _record(
        self, steps: Array, losses: Array, factors: Array, speed: float, progress: Progress
    ) -> None:
        """Each loss is the mean since the last record, or since this call began."""
        progress.advance(len(steps))
        rows_a_second = speed * self.plan.rows_a_step

        def every(interval: int) -> list[tuple[int, float]]:
            ends = np.flatnonzero(steps % interval == 0).tolist()
            return [
                (end, float(losses[max(0, end + 1 - interval) : end + 1].mean())) for end in ends
            ]

        for index, loss in every(self._options.save_summary_steps):
            rate = self._network.rate * factors[index]
            scalars = {"loss": loss, "learning_rate": rate, "rows_per_second": rows_a_second}
            self._summaries.add(int(steps[index]), scalars)
        for index, loss in every(self._options.log_step_count_steps):
            progress.report(f"step {steps[index]:,}: loss {loss:.4f}, {rows_a_second:,.0f} rows/s")

    def _evaluate(self, progress: Progress) -> None:
        state = self.state
        score = float(
            self._team.all_gather(self._score(state.step) if self._team.is_chief else 0)[0, 0]
        )
        weights = [variable.numpy() for variable in self._network.weights]
        if not math.isfinite(score) or not all(np.isfinite(each).all() for each in weights):
            raise self._diverged(state.step)
        self._summaries.add(state.step, {f"eval/{self._metric}": score})
        progress.report(f"step {state.step:,}: validation {self._metric} {score:.6g}")
        steps = state.step - (state.curve[-1][0] if state.curve else 0)
        state.curve, state.losses = [*state.curve, [state.step, state.losses / steps, score]], 0
        sign = 1 if self._metric in HIGHER_IS_BETTER else -1
        gain = math.inf if state.best_score is None else sign * (score - state.best_score)
        state.stale = 0 if gain > _LEAST_GAIN * abs(score) else state.stale + 1
        if gain >= 0:
            state.best_step, state.best_score, self._best = state.step, score, weights

    def _arrays(self) -> list[Array]:
        return [each.numpy() for each in self._network.weights + self._network.state] + self._best

    def _restore(self, facts: Description, arrays: list[Array]) -> None:
        count = len(self._network.weights + self._network.state)
        for network in self._stepper.networks:
            _assign(network.weights + network.state, arrays[:count])
        self.state, self._best = State(**facts), arrays[count:]

    def _save(self) -> None:
        if self._checkpoints:
            self._checkpoints.save(self.state.step, asdict(self.state), self._arrays())
            self._summaries.write()

    def _start_alike(self) -> None:
        """Workers get the chief's state from the chief, so they need no access to its folder."""
        self._restore(*self._team.broadcast(asdict(self.state), self._arrays()))
        if self.state.step and not self._team.is_chief:
            logger.info(f"resumed from step {self.state.step}")

    def _resume(self) -> None:
        if not (self._folder and self._checkpoints and (found := self._checkpoints.latest())):
            return
        facts, arrays = found
        variables = self._network.weights + self._network.state
        expected = variables + self._network.weights * (facts["best_score"] is not None)
        if [tuple(each.shape) for each in expected] != [array.shape for array in arrays]:
            raise InputError(
                f"the checkpoints in {self._folder.path} are of another model. Choose another "
                "--job-dir, or pass --overwrite to start afresh."
            )
        self._restore(facts, arrays)
        if self.plan.steps > self.state.planned:
            self.state.planned, self.state.stale = self.plan.steps, 0
        logger.info(f"resumed from step {self.state.step}")


def _assign(variables: list[tf.Variable], arrays: list[Array]) -> None:
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)
