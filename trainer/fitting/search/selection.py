"""Which trials may join a search's ensemble, and how large and slow the ensemble may be.

A trial is one candidate model, and its `estimates` are its predictions for the validation rows.
Its `rows` is 0 if it learned from the sample in memory, and not from all rows on disk. The head is
the task's object, which knows the loss and the metrics. A `Composite` head has several parts, such
as one for each target, and each part gets an ensemble and an entry in a chooser's `errors`.
"""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from models.backends.onnx.size import LARGEST_MODEL_BYTES
from models.heads.composite import Composite
from models.learners.fold_data import FoldData
from trainer.fitting.search.ensemble import MOST_PICKS, Chooser, Ensemble, Fits
from trainer.fitting.search.parts import PartChooser
from trainer.fitting.search.trials import Trial, Trials
from utils.log import notice

if TYPE_CHECKING:
    from trainer.fitting.search.latency import Latency

LARGEST_MEMBERS = 2  # An ensemble may take this many times one model's limit on serving time.
_TOLERANCE = 1.01  # A model of all rows replaces one of the sample at up to this times its loss.
_MOST_SPLITS = 3_000_000  # In all members' trees. A split takes about 100 bytes in an export.


class Selector:
    """Chooses a search's ensemble, within limits on its size and on its cost to serve.

    That cost is measured if there is a `latency`, and otherwise comes from the learners' estimates.
    """

    def __init__(self, data: FoldData, latency: "Latency | None") -> None:
        self._data, self._latency = data, latency
        self._final, self._quick = _chooser(data, final=True), _chooser(data, final=False)

    def ensemble(self, trials: Trials) -> Ensemble:
        """Return the best ensemble so far, by the quick measure of error."""
        return self._quick(self._eligible(trials), self._fits)

    def final(self, trials: Trials, exportable: Fits) -> Ensemble:
        """Return the ensemble to export. Several members must be `exportable`; one need not be."""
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
        return self._final(eligible, lambda members: self._fits(members) and exportable(members))

    def score(self, ensemble: Ensemble) -> float:
        """Return the ensemble's value of the job's metric on the validation rows."""
        data = self._data
        return data.head.score(data.metric, data.plan.validation, ensemble.estimates)

    def final_seconds(self, trials: Trials) -> float:
        """Estimate the most seconds that the final selection would take with one more trial.

        This times one evaluation of the error. Each pick of the greedy selection makes one for
        every finished trial, for the new trial and for the constant model.
        """
        constant, objectives = trials.constant.estimates, self._final.errors
        assert constant is not None
        reduced = [objective.reduced(constant) for objective in objectives]
        began = time.monotonic()
        for objective, estimates in zip(objectives, reduced, strict=True):
            objective.error(estimates)
        return (time.monotonic() - began) * MOST_PICKS * (len(trials.finished) + 2)

    def _eligible(self, trials: Trials) -> list[Trial]:
        """Return the constant model and the trials that may be members.

        Those are small enough for an ONNX file, and quick enough, or else the quickest of them.
        """
        latency = self._latency
        finished = [trial for trial in trials.finished if trial.file_bytes <= LARGEST_MODEL_BYTES]
        if latency and finished:
            quick = [trial for trial in finished if latency.fits([trial])]
            finished = quick or [min(finished, key=latency.alone)]
        return [trials.constant, *(x for x in finished if not _is_outgrown(x, finished))]

    def _fits(self, members: list[Trial]) -> bool:
        """Tell whether these members together are small and quick enough."""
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
    """Tell whether a trial on the sample is about matched by one of its learner on all rows.

    The latter is preferred, since it was not picked from many for its luck on validation.
    """
    return not trial.rows and any(
        other.rows
        and other.hyperparameters.name == trial.hyperparameters.name
        and other.projected_loss() <= _TOLERANCE * trial.projected_loss()
        for other in others
    )
