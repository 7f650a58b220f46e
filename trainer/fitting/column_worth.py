"""What each column is worth: the accuracy that is lost on validation rows without it.

That must be measured with a model that has not learned those rows, or a column of noise, which
helps to learn them by heart, would seem worth much. A named network is such a model. The model of a
search learns all rows in the end, so quick boosted trees stand in for it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from input_pipeline.framings.base import framing_of
from input_pipeline.nodes import Inputs, Node
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.folds import Fold
from input_pipeline.splits.plan import SplitPlan
from input_pipeline.values import cells_by_name, values_of
from models.backends.onnx.quick_trees import QuickTreeOps
from models.heads.base import Head
from models.heads.registry import head_for
from models.learners.plain_features import PLAIN_LEVELS
from trainer.export.summary import Importance
from trainer.fitting.outcome import Outcome
from trainer.fitting.quick_trees import quick_trees
from trainer.loading.data import Data
from trainer.scoring.lost_accuracy import can_measure_lost_accuracy, derangement, lost_accuracy
from utils.arrays import Array
from utils.log import without_notices
from utils.metrics import Scored

# The work is bounded by counts, so that no result depends on a clock.
_MOST_TRAINING_CELLS = 500_000  # The rows of a quick model, times its columns and its outputs.
_FEWEST_TRAINING_ROWS, _MOST_TRAINING_ROWS = 1000, 20_000
_MOST_SCORING_WORK = 6_000_000  # In cells read. Each example is read once for each column.
_WORK_PER_OUTPUT = 30  # An output, or a word of a text, takes as long as so many cells.
_FEWEST_SCORED, _MOST_SCORED = 60, 4000  # In examples.
_FOLDS_PER_HOLDOUT = 2  # Of a cross-validation's eight. A quick model is scored on so many.
_FEWEST_GROUPS = 20  # That a sample of whole groups must hold.
_MOST_OUTPUTS = 50  # With more classes, even quick trees are slow.


@dataclass(frozen=True)
class HeldOutModels:
    """Models of a schema, each with validation rows that it has not learned.

    Attributes:
        head: The task, which scores the models' estimates.
        models: Pairs of a model's body and its validation rows.
    """

    schema: Schema
    head: Head
    models: list[tuple[Node, Rows]]

    @classmethod
    def quick(cls, data: Data) -> Self:
        """Train quick trees on holdouts of the job's split, until enough rows are held out."""
        schema, head = data.schema, head_for(data.schema, data.target)
        generated = bool(schema.features("text")) or any(
            len(column.vocabulary) > PLAIN_LEVELS for column in schema.features("categorical")
        )
        models, wanted = [], _affordable_examples(schema, head)
        with without_notices():
            for plan in _holdouts(data, head):
                trained = quick_trees(data, plan, generated=generated)
                models.append((trained.body, _sample(plan.validation, wanted)))
                if (wanted := wanted - len(plan.validation)) <= 0:
                    break
        return cls(schema, head, models)

    def importance(self) -> dict[str, Importance]:
        """Return each target's importances, by the prefix of its outputs' names."""
        ops, framing = QuickTreeOps(), framing_of(self.schema)
        length = self.schema.framing.example_rows
        sources = [cells_by_name(self.schema, x.values.source_rows()) for _, x in self.models]

        def scored_with_shuffled(name: str | None) -> Scored:
            parts = []
            for (body, rows), cells in zip(self.models, sources, strict=True):
                if name is not None:  # All the table's rows behind an example move together.
                    moved = (derangement(len(rows))[:, None] * length + np.arange(length)).ravel()
                    cells = cells | {name: cells[name].take(moved)}
                values = values_of(self.schema, cells)
                examples, _ = framing.features(ops, values)
                parts.append(self.head.scored(rows, body(Inputs(ops, examples))))
            return Scored.joined(parts)

        return lost_accuracy(self.head, self.schema, scored_with_shuffled)

    def score(self) -> float:
        """Return the task's default metric on all the validation rows together."""
        ops = QuickTreeOps()
        parts = [
            self.head.scored(rows, body(Inputs(ops, rows.values.whole())))
            for body, rows in self.models
        ]
        return self.head.measure(self.head.metric, Scored.joined(parts))


def importance_for_search(data: Data) -> dict[str, Importance] | None:
    """Return each target's importances for a search, or None if they cannot be measured so."""
    if not can_measure_lost_accuracy(data.schema):
        return None
    if head_for(data.schema, data.target).outputs.width > _MOST_OUTPUTS:
        return None
    return HeldOutModels.quick(data).importance()


def importance_of_network(outcome: Outcome) -> dict[str, Importance] | None:
    """Return each target's importances for a named network, or None if it has no labels."""
    schema, head = outcome.model.schema, outcome.model.head
    if not can_measure_lost_accuracy(schema):
        return None
    rows = _sample(outcome.held_out, _affordable_examples(schema, head))
    return HeldOutModels(schema, head, [(outcome.model.body, rows)]).importance()


def _holdouts(data: Data, head: Head) -> Iterator[SplitPlan]:
    """Yield plans of one fold, each of which validates on other folds of the job's split."""
    plan = data.plan
    cells = len(framing_of(data.schema).example_schema.features()) * head.outputs.width
    most = np.clip(_MOST_TRAINING_CELLS // cells, _FEWEST_TRAINING_ROWS, _MOST_TRAINING_ROWS)
    step = _FOLDS_PER_HOLDOUT if len(plan.folds) > 2 * _FOLDS_PER_HOLDOUT else 1
    for first in range(0, len(plan.folds), step):
        validation = np.concatenate([x.validation for x in plan.folds[first : first + step]])
        training = np.setdiff1d(plan.folds[first].train, validation)
        training = training[_sampled(plan.rows.take(training), most)]
        validation = validation[_sampled(plan.rows.take(validation), _MOST_SCORED)]
        kept = np.r_[training, validation]
        yield replace(
            plan,
            rows=plan.rows.take(kept),
            folds=[Fold(*np.split(np.arange(len(kept)), [len(training)]))],
            originals=None if plan.originals is None else plan.originals[kept],
        )


def _affordable_examples(schema: Schema, head: Head) -> int:
    """Return how many validation examples are scored without each column."""
    columns = len(schema.features())
    words = sum(column.words for column in schema.features("text"))
    work = columns * schema.framing.example_rows + _WORK_PER_OUTPUT * (head.outputs.width + words)
    return int(np.clip(_MOST_SCORING_WORK // (columns * work), _FEWEST_SCORED, _MOST_SCORED))


def _sample(rows: Rows, most: int) -> Rows:
    return rows.take(_sampled(rows, most))


def _sampled(rows: Rows, most: int) -> Array:
    """Return the positions of at most so many of the rows, drawn at random.

    If the rows are of many small groups, such as queries, all but the last are drawn whole.
    """
    order = np.random.default_rng(0).permutation(len(rows))
    if rows.groups is not None and len(np.unique(rows.groups)) * most >= _FEWEST_GROUPS * len(rows):
        order = np.argsort(rows.groups, kind="stable")  # A group's number is a hash.
    return np.sort(order[:most])
