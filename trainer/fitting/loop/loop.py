"""A network's training loop: step, log, evaluate, stop early, save and resume.

Several workers may run it together, as a *team*. The scores and the clock of its *chief* decide
for all, and only the chief writes files. A team's `size` is its number of workers, and `replicas`
is its number of devices, each of which has a copy of the network. A network's `state` is the
variables of its optimizer.
"""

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
from trainer.fitting.loop.feed import BatchBuffer, Epochs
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
from utils.log import StepProgress, logger
from utils.metrics import HIGHER_IS_BETTER
from utils.tensorflow import tf

# One compiled *call* takes many steps. Signals and the time budget are checked only between calls,
# so each call is sized to last about this long.
_SECONDS_PER_CALL = 1.0
_FEWEST_STEPS_PER_CALL = 16  # The first call also takes this many, since no speed is known yet.
_BUFFER_BYTES = 32_000_000  # Bounds the batches of one call.
_LEAST_GAIN = 1e-5  # A score must improve by this share to count as a gain.


@dataclass
class LoopState:
    """How far a loop has come. A checkpoint stores these fields by name.

    Attributes:
        planned: The number of steps that the run was planned to take.
        stale: How many evaluations there have been since the score last improved.
        losses: The sum of the training losses since the last evaluation.
        curve: Each evaluation's step, mean training loss and score.
    """

    planned: int
    step: int = 0
    best_step: int = 0
    best_score: float | None = None
    stale: int = 0
    losses: float = 0
    curve: list[list[float]] = field(default_factory=list)


class Loop:
    """Trains a network on one fold, and can pause.

    Several loops may take turns on one network, since each keeps a copy of its weights.

    Args:
        stepper: Takes the steps. It has a copy of the network for each device, and the first copy
            is the one that is scored and saved.
        epochs: The source of the shuffled training rows.
        plan: The number of steps, the steps at which to evaluate, and the learning rate's schedule.
        score: Given the step, returns the present weights' validation value of `metric`.
        run: The job, if this loop should log, save checkpoints and resume from them.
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
        self._stepper, self.epochs, self.plan = stepper, epochs, plan
        self._options, self._metric, self._score = options, metric, score
        self._network = stepper.networks[0]
        self._team = run.team if run else Team()
        self._logs = run is not None
        self._folder = run.folder if run and run.team.is_chief else None
        self._checkpoints = self._folder and Checkpoints(self._folder.checkpoints, options)
        self.state = LoopState(plan.steps)
        self._best: list[Array] = []  # The weights of the best evaluation.
        self._resume()
        if self._team.replicas > 1:
            self._start_alike()
        self._paused = self._arrays()  # What `advance` goes on from, after other loops' turns.

    @property
    def is_done(self) -> bool:
        stalled = self._options.early_stopping and self.state.stale >= self._options.patience
        return stalled or self.state.step >= self.plan.steps

    @property
    def facts(self) -> Description:
        """How training went, for `metrics.json`.

        `plan.limit` says what set the number of steps, in words such as "--num_epochs 3".
        """
        step = self.state.step
        exports_best = self._options.early_stopping and self._best
        return {
            "steps": step,
            "exported_step": self.state.best_step if exports_best else step,
            "ended_by": "early stopping" if step < self.plan.steps else self.plan.limit,
        }

    def advance(self, budget: TimeBudget) -> None:
        """Train until done or out of time, and leave the weights to export in the network."""
        if not self.is_done:
            self._restore(asdict(self.state), self._paused)
            logs = self._folder.logs if self._folder else None
            self._summaries = Summaries(logs, self.state.step)
            with closing(
                StepProgress(self.plan.steps, self.state.step, shown=self._logs)
            ) as progress:
                self._train(progress, budget)
            self._paused = self._arrays()
        self.assign_best()

    def assign_best(self) -> None:
        """Give the network the weights to export: with early stopping the best, else the last."""
        weights = self._network.weights
        best = self._options.early_stopping and self._best
        _assign(weights, best or self._paused[: len(weights)])

    def _train(self, progress: StepProgress, budget: TimeBudget) -> None:
        """Take steps, many in each compiled call, until done, out of time or interrupted."""
        state, buffer = self.state, self._batch_buffer()
        steps_per_call = min(_FEWEST_STEPS_PER_CALL, buffer.batches)
        evaluated_at = time.monotonic()
        interrupted = late = False
        with held_signals() as signals:
            while not (self.is_done or interrupted or late):
                steps = np.arange(state.step, min(state.step + steps_per_call, self._next_stop()))
                factors = self.plan.schedule.factors(steps)
                began = time.monotonic()
                losses = self._stepper(buffer.read(state.step, len(steps)), factors)
                now = time.monotonic()
                late = budget.left < 0
                speed = len(steps) / (now - began)
                # A row for each worker, the chief's first, with these three numbers as columns.
                by_worker = self._team.all_gather(speed, now - evaluated_at, len(signals))
                speed, since_evaluation, _ = by_worker[0]  # The chief's clock decides for all.
                interrupted = bool(by_worker[:, 2].any())
                affordable = speed * min(_SECONDS_PER_CALL, budget.left)
                steps_per_call = int(min(max(affordable, _FEWEST_STEPS_PER_CALL), buffer.batches))
                if not np.isfinite(losses).all():
                    raise self._diverged(state.step + 1 + int(np.isfinite(losses).argmin()))
                state.step += len(steps)
                state.losses += float(losses.sum())
                self._record(steps + 1, losses, factors, speed, progress)

                # `--eval_freq` is the least number of seconds between two evaluations.
                may_evaluate = since_evaluation >= self._options.eval_freq
                due = may_evaluate and state.step in self.plan.evaluations
                if due or late or state.step == self.plan.steps:
                    self._evaluate(progress)
                    evaluated_at = time.monotonic()
                if self._checkpoints and self._checkpoints.is_due(state.step) and not self.is_done:
                    self._save()
            self._save()
            if interrupted:
                self._team.all_gather(0)  # Nobody leaves before the chief has saved.
        if interrupted:
            raise OSError(errno.EINTR, "another replica was interrupted. Start all again to resume")

    def _batch_buffer(self) -> BatchBuffer:
        """Return a buffer for as many steps as one call can take."""
        plan = self.plan
        # A row has its encoded features, a target and a weight, at 4 bytes each.
        bytes_per_row = 4 * (2 + sum(self._network.encoder.widths.values()))
        between_evaluations = math.ceil(plan.steps / len(plan.evaluations))
        within_memory = _BUFFER_BYTES // (plan.rows_per_step * bytes_per_row)
        # All three limits are in steps. `--buffer_size` is the user's.
        steps = max(1, min(self._options.buffer_size, between_evaluations, within_memory))
        return BatchBuffer(self.epochs, plan.rows_per_step // self._team.size, steps)

    def _next_stop(self) -> int:
        """Return the next step at which an evaluation or a checkpoint is planned."""
        step, evaluations = self.state.step, self.plan.evaluations
        interval = self._options.save_checkpoints_steps or self.plan.steps
        return min(evaluations[bisect_right(evaluations, step)], (step // interval + 1) * interval)

    def _diverged(self, step: int) -> InputError:
        return InputError(
            f"the loss became NaN or infinite at step {step:,}. Try a --learning_rate below "
            f"{self._network.rate:g}, some --warmup_steps, or the adam optimizer."
        )

    def _record(
        self, steps: Array, losses: Array, factors: Array, speed: float, progress: StepProgress
    ) -> None:
        """Report one call's steps to TensorBoard and the log, at the intervals that flags set.

        The arrays hold each step's number from 1, its loss, and its factor on the learning rate.
        `speed` is in steps a second.
        """
        progress.advance(len(steps))
        rows_per_second = speed * self.plan.rows_per_step

        def mean_losses(interval: int) -> list[tuple[int, float]]:
            """For each interval that ends in this call, return its last index and its mean loss.

            The mean covers only those of the interval's steps that this call took.
            """
            ends = np.flatnonzero(steps % interval == 0).tolist()
            return [
                (end, float(losses[max(0, end + 1 - interval) : end + 1].mean())) for end in ends
            ]

        for index, loss in mean_losses(self._options.save_summary_steps):
            rate = self._network.rate * factors[index]
            scalars = {"loss": loss, "learning_rate": rate, "rows_per_second": rows_per_second}
            self._summaries.add(int(steps[index]), scalars)
        for index, loss in mean_losses(self._options.log_step_count_steps):
            speed_text = f"{rows_per_second:,.0f} rows/s"
            progress.report(f"step {steps[index]:,}: loss {loss:.4f}, {speed_text}")

    def _evaluate(self, progress: StepProgress) -> None:
        """Score the present weights, extend the curve, and keep the weights if they are best."""
        state = self.state
        score = self._score(state.step) if self._team.is_chief else 0
        score = float(self._team.all_gather(score)[0, 0])
        weights = [variable.numpy() for variable in self._network.weights]
        if not math.isfinite(score) or not all(np.isfinite(array).all() for array in weights):
            raise self._diverged(state.step)
        self._summaries.add(state.step, {f"eval/{self._metric}": score})
        progress.report(f"step {state.step:,}: validation {self._metric} {score:.6g}")
        steps = state.step - (state.curve[-1][0] if state.curve else 0)
        state.curve.append([state.step, state.losses / steps, score])
        state.losses = 0
        sign = 1 if self._metric in HIGHER_IS_BETTER else -1
        gain = math.inf if state.best_score is None else sign * (score - state.best_score)
        state.stale = 0 if gain > _LEAST_GAIN * abs(score) else state.stale + 1
        if gain >= 0:
            state.best_step, state.best_score, self._best = state.step, score, weights

    def _arrays(self) -> list[Array]:
        """Return what a checkpoint holds: weights, optimizer state, and any best weights."""
        variables = self._network.weights + self._network.state
        return [variable.numpy() for variable in variables] + self._best

    def _restore(self, facts: Description, arrays: list[Array]) -> None:
        """Go back to the fields of a `LoopState`, and to arrays in the order of `_arrays`."""
        count = len(self._network.weights + self._network.state)
        for network in self._stepper.networks:
            _assign(network.weights + network.state, arrays[:count])
        self.state, self._best = LoopState(**facts), arrays[count:]

    def _save(self) -> None:
        if self._checkpoints:
            self._checkpoints.save(self.state.step, asdict(self.state), self._arrays())
            self._summaries.write()

    def _start_alike(self) -> None:
        """Copy the chief's state to every replica, so that workers need not read its folder."""
        self._restore(*self._team.broadcast(asdict(self.state), self._arrays()))
        if self.state.step and not self._team.is_chief:
            logger.info(f"resumed from step {self.state.step}")

    def _resume(self) -> None:
        """Go on from the newest checkpoint, if any.

        If more steps are planned than before, the count toward early stopping starts again.
        """
        checkpoint = self._checkpoints and self._checkpoints.latest()
        if not (self._folder and checkpoint):
            return
        facts, arrays = checkpoint
        expected = self._network.weights + self._network.state
        if facts["best_score"] is not None:
            expected += self._network.weights
        if [tuple(variable.shape) for variable in expected] != [array.shape for array in arrays]:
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
