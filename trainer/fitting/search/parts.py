"""An ensemble for each part of a composite head, all chosen from the same trials.

A *head* is a task: its loss, its link function and its scores. A composite head predicts several
things, such as several targets, and has a head for each, which is a *part*. A *trial* is one model
that the search trained. Its *estimates* are its predictions for the validation rows, with the
parts' columns side by side.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.heads.base import SelectionError, Supervised
from models.heads.composite import Composite
from models.nodes.columns import ColumnSlice, SideBySide
from models.nodes.ensemble import Linked, WeightedSum
from trainer.fitting.search.ensemble import Ensemble, Fits, choose
from trainer.fitting.search.trials import Trial
from utils.arrays import Array


@dataclass(frozen=True)
class EnsembleOfParts(Ensemble):
    """One ensemble for each part, side by side.

    Its `weights` are the means of the parts' weights. Its `error` is the mean of their errors, each
    as a share of the constant model's.
    """

    parts: list[Ensemble]
    head: Composite

    @property
    def estimates(self) -> Array:
        pairs = zip(self.parts, self.head.estimate_slices, strict=True)
        return np.concatenate([part.estimates[:, columns] for part, columns in pairs], axis=1)

    @property
    def largest_weights(self) -> list[float]:
        return [max(part.weights.get(number, 0) for part in self.parts) for number in self.weights]

    def body(self, models: list[Linked], head: Supervised, rows: Rows) -> tuple[Node, Array]:
        """Return the model that joins the parts' ensembles, and its estimates for these rows.

        `models` are those of the `members`, in order. Each part corrects its ensemble's systematic
        error on those of the validation `rows` that have a label for that part.
        """
        head, nodes, estimates = self.head, [], self.estimates
        by_number = dict(zip(self.weights, models, strict=True))
        for index, (chosen, part) in enumerate(zip(self.parts, head.parts, strict=True)):
            members = [_part_of(by_number[number], index) for number in chosen.weights]
            mean = WeightedSum(members, [*chosen.weights.values()])
            places, labelled = head.rows_of(index, rows)
            of_part = head.estimates_of(ARRAYS, index, estimates[places])
            node, corrected = part.corrected_ensemble(mean, labelled, of_part)
            estimates[places, head.estimate_slices[index]] = corrected.reshape(len(places), -1)
            nodes.append(node)
        return head.joined(nodes, rows, estimates)


class PartChooser:
    """Chooses an ensemble for each part of a composite head.

    Later parts may only add members that `fits` still allows beside the earlier parts' members.
    Unless this is the `final` choice, a quicker metric may stand in for `metric`.

    Attributes:
        errors: For each part, the error that its ensemble is chosen by.
    """

    def __init__(self, head: Composite, metric: str, rows: Rows, *, final: bool) -> None:
        def error_of(index: int) -> SelectionError:
            """Return one part's error, as a function of the whole head's estimates."""
            places, labelled = head.rows_of(index, rows)
            part, part_metric = head.parts[index], head.metric_of(index, metric)
            error = part.selection_error(part_metric, labelled, final=final)
            return SelectionError(
                error.error, lambda x: error.reduced(head.estimates_of(ARRAYS, index, x[places]))
            )

        self._head = head
        self.errors = [error_of(index) for index in range(len(head.parts))]

    def __call__(self, trials: Sequence[Trial], fits: Fits) -> Ensemble:
        """Choose among the trials, of which the first must be the constant model, number 0.

        `fits` tells whether some trials may all be in one ensemble.
        """
        members: dict[int, Trial] = {}

        def fits_too(wanted: list[Trial]) -> bool:
            new = [trial for trial in wanted if trial.number not in members]
            return not new or fits([*members.values(), *new])

        constant = trials[0].estimates
        assert constant is not None
        parts, shares = [], []
        for error in self.errors:
            allowed = [x for x in trials if not members or x.number == 0 or fits_too([x])]
            chosen = choose(allowed, error, fits_too)
            parts.append(chosen)
            members |= {trial.number: trial for trial in chosen.members}
            shares.append(chosen.error / (error.error(error.reduced(constant)) or 1))
        numbers = sorted(members)
        weights = {n: float(np.mean([x.weights.get(n, 0) for x in parts])) for n in numbers}
        whole = [members[number] for number in numbers]
        return EnsembleOfParts(whole, weights, float(np.mean(shares)), parts, self._head)


def _part_of(member: Linked, index: int) -> Node:
    """Cut a member's model down to part `index`, without any models that only other parts need."""
    head, outputs = member.head, member.outputs
    assert isinstance(head, Composite)
    if isinstance(outputs, SideBySide):
        return Linked(outputs.nodes[index], head.parts[index])
    units = head.unit_slices[index]
    return Linked(ColumnSlice(outputs, units.start, units.stop), head.parts[index])
