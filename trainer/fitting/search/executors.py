"""Where a search's slices run: here, one at a time, or on a Dask cluster's workers, many at once.

A *slice* is one stretch of training for one candidate. A paused candidate can only go on in the
process that holds its training. A *trial* is a candidate with its results so far, and its *family*
is its kind of model. A process holds at most one paused training for each family.
"""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import chain, tee
from typing import Any, Protocol

from trainer.fitting.search.runner import Runner, SliceResult
from trainer.fitting.search.scheduler import Slice
from trainer.fitting.search.trials import Trial, Trials
from utils.dask_cluster import POLL_SECONDS, DaskCluster, Worker
from utils.log import logger

_MOST_LOSSES = 2  # Once so many workers were lost while running a candidate, it runs here.
_GRACE_SECONDS = 1.0  # A worker that is this late is given up, once the search has any model.


class SlicePlan(Protocol):
    """What an executor asks of the search."""

    def next(self, paused: Collection[Trial]) -> Slice | None:
        """Return the slice to run now, if any. It may continue one of the `paused` trials."""

    def likely(self) -> Iterator[Slice]:
        """Yield the slices that may be asked for later, the likeliest first."""

    @property
    def left(self) -> float:
        """The seconds within which any slice must end."""


class Executor:
    """Runs each slice in this process."""

    def __init__(self, runner: Runner, trials: Trials) -> None:
        self._runner, self._trials = runner, trials
        self._paused: dict[str, Trial] = {}  # By family: the trial that can go on here.

    def advance(self, plan: SlicePlan) -> Trial | None:
        """Work until a slice ends, and return its trial. Return None once the plan has no more."""
        planned = plan.next(self._paused.values())
        return self._run_here(planned, plan.left) if planned else None

    def close(self) -> None:
        """Free the trainings that could have gone on, and the workers' copies of the rows."""
        self._runner.close()

    def _run_here(self, planned: Slice, left: float) -> Trial:
        trial = self._trial(planned)
        return self._record(trial, self._runner.run(trial, planned.seconds, left), self._paused)

    def _trial(self, planned: Slice) -> Trial:
        return planned.continues or self._trials.new(planned.hyperparameters)

    def _record(
        self, trial: Trial, result: SliceResult, paused: dict[str, Trial], among: int = 1
    ) -> Trial:
        """Update a trial with its slice's result, and return it.

        `paused` holds the paused trials of the process that ran the slice, and is updated too.
        `among` is the number of workers that share the clock's time.
        """
        self._trials.adopt(trial, result.trial, result.model, among)
        paused.pop(trial.hyperparameters.name, None)
        if trial.paused:
            paused[trial.hyperparameters.name] = trial
        return trial


@dataclass(eq=False)
class _Slot:
    """A Dask worker as the search sees it. It runs one slice at a time.

    Attributes:
        runner: The future of its copy of the `Runner`.
        paused: By family, the trial that can go on there.
        task: The future of the slice that it is running, if any.
        trial: That slice's trial.
        deadline: When that slice should have ended, on the monotonic clock.
    """

    address: str
    worker: Worker
    runner: Any
    paused: dict[str, Trial] = field(default_factory=dict)
    task: Any = None
    trial: Trial | None = None
    deadline: float = math.inf


class _ClusterExecutor(Executor):
    """The base of executors that keep a slot on each of a cluster's workers.

    A slice runs here if no worker can take it.
    """

    def __init__(self, runner: Runner, trials: Trials, cluster: DaskCluster) -> None:
        super().__init__(runner, trials)
        self._cluster = cluster
        self._slots: dict[str, _Slot] = {}  # By address.
        self._losses: Counter[str] = Counter()  # By candidate, the workers lost while running it.
        self._given_up: set[str] = set()  # The addresses of workers that were too late.

    def close(self) -> None:
        super().close()
        self._slots.clear()

    def _refresh(self) -> None:
        """Notice the workers that have joined or gone."""
        workers = self._cluster.workers()
        for slot in list(self._slots.values()):
            failed = slot.task is not None and slot.task.status in ("error", "cancelled")
            if failed or slot.address not in workers:
                logger.info(f"the worker {slot.address} is lost, so its work is done elsewhere")
                if slot.trial:
                    self._losses[_key(slot.trial)] += 1
                self._vacate(slot)
        for address in sorted(set(workers) - set(self._slots) - self._given_up):
            with suppress(OSError):  # It has gone already.
                self._cluster.require_this_release([address])
                (runner,) = self._cluster.send([self._runner], address)
                self._slots[address] = _Slot(address, workers[address], runner)

    def _vacate(self, slot: _Slot) -> None:
        """Forget a worker's slot. That drops its futures, whose tasks Dask then cancels."""
        del self._slots[slot.address]

    def _takes(self, slot: _Slot, planned: Slice) -> bool:
        """Tell whether this worker may run this slice."""
        return (
            slot.worker.memory >= planned.family.worker_bytes
            and planned.continues not in self._paused.values()
            and self._losses[_key(planned)] < _MOST_LOSSES
        )

    def _start(self, slot: _Slot, trial: Trial, seconds: float, left: float) -> None:
        """Start a slice of `seconds` on a worker. With its setup, it must end within `left`."""
        arguments = slot.runner, slot.worker.threads, trial, seconds, left
        slot.task = self._cluster.start(slot.address, Runner.run_on_worker, *arguments)
        slot.trial = trial
        slot.deadline = time.monotonic() + left + _GRACE_SECONDS

    def _poll(self) -> tuple[_Slot, Trial, SliceResult] | None:
        """Wait a moment for any slice to end. If one has, return its slot, trial and result."""
        from distributed import wait

        busy = [slot for slot in self._slots.values() if slot.trial]
        with suppress(TimeoutError, CancelledError):
            wait([slot.task for slot in busy], POLL_SECONDS, "FIRST_COMPLETED")
        for slot in busy:
            if slot.trial and slot.task.status == "finished":
                result = self._cluster.while_alive([slot.address], slot.task.result)
                if result:
                    trial = slot.trial
                    slot.trial = slot.task = None
                    return slot, trial, result
                self._losses[_key(slot.trial)] += 1
                self._vacate(slot)
        return None


class TimedExecutor(_ClusterExecutor):
    """Runs slices on a cluster, under a time limit.

    Each free worker gets what the plan wants now, and results are recorded as slices end.
    """

    def advance(self, plan: SlicePlan) -> Trial | None:
        while True:
            self._refresh()
            if not self._slots:
                return super().advance(plan)
            free = (slot for slot in self._slots.values() if not slot.trial)
            for slot in sorted(free, key=lambda slot: -slot.worker.memory):
                if planned := plan.next([*slot.paused.values(), *self._paused.values()]):
                    if not self._takes(slot, planned):
                        return self._run_here(planned, plan.left)
                    trial = self._trial(planned)
                    self._start(slot, trial, planned.seconds, plan.left)
                    self._trials.running[trial] = planned.seconds
            if not self._trials.running:
                return None
            if ended := self._poll():
                slot, trial, result = ended
                return self._record(trial, result, slot.paused, among=len(self._slots))
            for slot in list(self._slots.values()):
                if slot.trial and time.monotonic() > slot.deadline and self._trials.finished:
                    self._given_up.add(slot.address)
                    self._vacate(slot)

    def _vacate(self, slot: _Slot) -> None:
        super()._vacate(slot)
        if slot.trial:
            del self._trials.running[slot.trial]


class UntimedExecutor(_ClusterExecutor):
    """Runs slices on a cluster, reproducibly.

    Results are recorded in the order that one machine would run the trials. Spare workers run the
    slices that the plan is likely to ask for later.
    """

    def __init__(self, runner: Runner, trials: Trials, cluster: DaskCluster) -> None:
        super().__init__(runner, trials, cluster)
        self._ahead: dict[str, SliceResult] = {}  # By candidate, the results not yet asked for.

    def advance(self, plan: SlicePlan) -> Trial | None:
        planned = plan.next(())
        if not planned:
            return None
        key = _key(planned)
        # Copies of a `tee` replay it, so each slice is proposed once, if at all.
        (wanted,) = tee(chain([planned], plan.likely()), 1)
        while key not in self._ahead:
            self._refresh()
            self._fill(copy(wanted))
            if not any(self._takes(slot, planned) for slot in self._slots.values()):
                return self._run_here(planned, math.inf)
            if ended := self._poll():
                _, trial, result = ended
                self._ahead[_key(trial)] = result
        return self._record(self._trial(planned), self._ahead.pop(key), {})

    def _fill(self, wanted: Iterator[Slice]) -> None:
        """Give each free worker the first of these slices that it takes, and that has not begun."""
        free = [slot for slot in self._slots.values() if not slot.trial]
        begun = {*self._ahead, *(_key(x.trial) for x in self._slots.values() if x.trial)}
        while free and (planned := next(wanted, None)):
            key = _key(planned)
            takers = [slot for slot in free if self._takes(slot, planned)]
            if takers and key not in begun:
                self._start(takers[0], self._trial(planned), math.inf, math.inf)
                free.remove(takers[0])
                begun.add(key)


def _key(candidate: Trial | Slice) -> str:
    """Return a text that identifies the candidate, and is the same for its trial and its slices."""
    return repr(candidate.hyperparameters)
