"""Where slices run: here, one at a time, or on a cluster's workers, many at once."""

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

_MOST_LOSSES = 2  # A slice that so many workers died of runs here.
_GRACE_SECONDS = 1.0


class Plan(Protocol):
    def next(self, paused: Collection[Trial]) -> Slice | None:
        """What to run now, where these trials can go on."""

    def likely(self) -> Iterator[Slice]:
        """What may be asked for later, the likeliest first."""

    @property
    def left(self) -> float:
        """The seconds within which any slice must end."""


class Executor:
    """Runs each slice here."""

    def __init__(self, runner: Runner, trials: Trials) -> None:
        self._runner, self._trials, self._paused = runner, trials, dict[str, Trial]()

    def advance(self, plan: Plan) -> Trial | None:
        """The trial of the next slice to end. None once the plan has no more."""
        planned = plan.next(self._paused.values())
        return self._here(planned, plan.left) if planned else None

    def close(self) -> None:
        """Free the trainings that could have gone on, and the workers' copies of the rows."""
        self._runner.close()

    def _here(self, planned: Slice, left: float) -> Trial:
        trial = self._trial(planned)
        return self._adopted(trial, self._runner.run(trial, planned.seconds, left), self._paused)

    def _trial(self, planned: Slice) -> Trial:
        return planned.continues or self._trials.new(planned.hyperparameters)

    def _adopted(
        self, trial: Trial, result: SliceResult, paused: dict[str, Trial], among: int = 1
    ) -> Trial:
        self._trials.adopt(trial, result.trial, result.model, among)
        paused.pop(trial.hyperparameters.name, None)
        if trial.paused:
            paused[trial.hyperparameters.name] = trial
        return trial


@dataclass(eq=False)
class _Slot:
    """A worker with the future of its own `runner`. It has one slice at a time, as a `task`."""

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
        self._cluster, self._slots, self._losses = cluster, dict[str, _Slot](), Counter[str]()
        self._given_up = set[str]()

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
                self._losses.update([_key(slot.trial)] if slot.trial else [])
                self._vacate(slot)
        for address in sorted(set(workers) - set(self._slots) - self._given_up):
            with suppress(OSError):  # It has gone already.
                self._cluster.require_this_release([address])
                (runner,) = self._cluster.send([self._runner], address)
                self._slots[address] = _Slot(address, workers[address], runner)

    def _vacate(self, slot: _Slot) -> None:
        """Dask cancels the tasks of futures that are dropped."""
        del self._slots[slot.address]

    def _takes(self, slot: _Slot, planned: Slice) -> bool:
        return (
            slot.worker.memory >= planned.family.worker_bytes
            and planned.continues not in self._paused.values()
            and self._losses[_key(planned)] < _MOST_LOSSES
        )

    def _start(self, slot: _Slot, trial: Trial, seconds: float, left: float) -> None:
        given = slot.runner, slot.worker.threads, trial, seconds, left
        slot.task = self._cluster.start(slot.address, Runner.run_on_worker, *given)
        slot.trial, slot.deadline = trial, time.monotonic() + left + _GRACE_SECONDS

    def _ended(self) -> tuple[_Slot, Trial, SliceResult] | None:
        """Waits a moment for any slice."""
        from distributed import wait

        busy = [slot for slot in self._slots.values() if slot.trial]
        with suppress(TimeoutError, CancelledError):
            wait([slot.task for slot in busy], POLL_SECONDS, "FIRST_COMPLETED")
        for slot in busy:
            if slot.trial and slot.task.status == "finished":
                found = self._cluster.while_alive([slot.address], slot.task.result)
                if found:
                    trial, slot.trial, slot.task = slot.trial, None, None
                    return slot, trial, found
                self._losses[_key(slot.trial)] += 1
                self._vacate(slot)
        return None


class TimedExecutor(_ClusterExecutor):
    """Runs slices on a cluster, under a time limit.

    Each free worker gets what the plan wants now, and slices count as they end.
    """

    def advance(self, plan: Plan) -> Trial | None:
        while True:
            self._refresh()
            if not self._slots:
                return super().advance(plan)
            free = (slot for slot in self._slots.values() if not slot.trial)
            for slot in sorted(free, key=lambda each: -each.worker.memory):
                if planned := plan.next([*slot.paused.values(), *self._paused.values()]):
                    if not self._takes(slot, planned):
                        return self._here(planned, plan.left)
                    trial = self._trial(planned)
                    self._start(slot, trial, planned.seconds, plan.left)
                    self._trials.running[trial] = planned.seconds
            if not self._trials.running:
                return None
            if ended := self._ended():
                slot, trial, result = ended
                return self._adopted(trial, result, slot.paused, among=len(self._slots))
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

    Trials count in the order that one machine would run them. Spare workers run ahead.
    """

    def __init__(self, runner: Runner, trials: Trials, cluster: DaskCluster) -> None:
        super().__init__(runner, trials, cluster)
        self._ahead: dict[str, SliceResult] = {}

    def advance(self, plan: Plan) -> Trial | None:
        if not (planned := plan.next(())):
            return None
        key = _key(planned)
        (wanted,) = tee(chain([planned], plan.likely()), 1)  # Each is proposed once, if at all.
        while key not in self._ahead:
            self._refresh()
            self._fill(copy(wanted))
            if not any(self._takes(slot, planned) for slot in self._slots.values()):
                return self._here(planned, math.inf)
            if ended := self._ended():
                self._ahead[_key(ended[1])] = ended[2]
        return self._adopted(self._trial(planned), self._ahead.pop(key), {})

    def _fill(self, wanted: Iterator[Slice]) -> None:
        free = [slot for slot in self._slots.values() if not slot.trial]
        begun = {*self._ahead, *(_key(x.trial) for x in self._slots.values() if x.trial)}
        while free and (planned := next(wanted, None)):
            key, takers = _key(planned), [x for x in free if self._takes(x, planned)]
            if takers and key not in begun:
                self._start(takers[0], self._trial(planned), math.inf, math.inf)
                free.remove(takers[0])
                begun.add(key)


def _key(candidate: Trial | Slice) -> str:
    return repr(candidate.hyperparameters)
