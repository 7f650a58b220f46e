"""Which trials may join a search's ensemble, and what that may cost."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from models.backends.onnx.size import LARGEST_MODEL_BYTES
from models.heads.composite import Composite
from models.learners.fold_data import FoldData
from trainer.fitting.search.ensemble import STEPS, Chooser, Ensemble, Fits
from trainer.fitting.search.parts import PartChooser
from trainer.fitting.search.trials import Trial, Trials
from utils.log import notice

if TYPE_CHECKING:
    from trainer.fitting.search.latency import Latency

LARGEST_MEMBERS = 2  # An ensemble may cost as much as so many of the costliest models.
_TOLERANCE = 1.01  # A model of all rows with this much of the loss replaces one of the sample.
_MOST_SPLITS = 3_000_000  # Each takes about 100 bytes in an export.


class Selector:
    """Without a `latency`, the members' own estimates bound the ensemble's cost."""

    def __init__(self, data: FoldData, latency: "Latency | None") -> None:
        self._data, self._latency = data, latency
        self._final, self._quick = _chooser(data, final=True), _chooser(data, final=False)

    def ensemble(self, trials: Trials) -> Ensemble:
        """The best so far."""
        return self._quick(self._eligible(trials), self._fits)

    def final(self, trials: Trials, exportable: Fits) -> Ensemble:
        """The one to export. Only if it has one member, it need not be `exportable`."""
        eligible, latency = self._eligible(trials), self._latency
        for trial in trials.finished:
            if trial.file_bytes > LARGEST_MODEL_BYTES:
                notice(
                    f"trial {trial.number} ({trial.title}) is left out: it would take "
                    f"{trial.file_bytes / 1e9:.1f} GB, and an ONNX file holds at most 2 GB."
                )
        if latency and not latency.fits(eligible[-1:]):
            notice(
                f"no candidate answers within --max_latency_ms {latency.limit:g}, so the quickest "
                f"is exported. It takes {latency.alone(eligible[-1]):.2f} ms."
            )
        return self._final(eligible, lambda x: self._fits(x) and exportable(x))

    def score(self, ensemble: Ensemble) -> float:
        data = self._data
        return data.head.score(data.metric, data.plan.validation, ensemble.estimates)

    def seconds(self, trials: Trials) -> float:
        """The most that the final selection would take with one more trial."""
        constant, errors = trials.constant.estimates, self._final.errors
        assert constant is not None
        reduced, began = [each.reduced(constant) for each in errors], time.monotonic()
        for each, own in zip(errors, reduced, strict=True):
            each.error(own)
        return (time.monotonic() - began) * STEPS * (len(trials.finished) + 2)

    def _eligible(self, trials: Trials) -> list[Trial]:
        """The constant, and the exportable trials that are quick enough, or else the quickest."""
        latency = self._latency
        finished = [trial for trial in trials.finished if trial.file_bytes <= LARGEST_MODEL_BYTES]
        if latency and finished:
            quick = [trial for trial in finished if latency.fits([trial])]
            finished = quick or [min(finished, key=latency.alone)]
        return [trials.constant, *(x for x in finished if not _is_outgrown(x, finished))]

    def _fits(self, members: list[Trial]) -> bool:
        if sum(member.splits for member in members) > _MOST_SPLITS:
            return False
        if sum(member.file_bytes for member in members) > LARGEST_MODEL_BYTES:
            return False
        if self._latency:
            return self._latency.fits(members)
        most = LARGEST_MEMBERS * self._data.most_microseconds * len(self._final.errors)
        return sum(member.microseconds for member in members) <= most


def _chooser(data: FoldData, *, final: bool) -> Chooser | PartChooser:
    head, rows = data.supervised, data.plan.validation
    if isinstance(head, Composite):
        return PartChooser(head, data.metric, rows, final=final)
    return Chooser(head, data.metric, rows, final=final)


def _is_outgrown(trial: Trial, others: Sequence[Trial]) -> bool:
    """Whether its family has about as good a model of all rows, which luck has favoured less."""
    return not trial.rows and any(
        other.rows
        and other.hyperparameters.name == trial.hyperparameters.name
        and other.outlook() <= _TOLERANCE * trial.outlook()
        for other in others
    )
