"""A fitted model: a value that needs neither its training rows nor TensorFlow.

Its body gives *estimates*, such as probabilities, and its head calibrates those into *answers*,
which are the outputs of an export. An *example* is made of one row of a table or of several, as the
schema's *framing* says. `ops` is the back end that computes: NumPy, TensorFlow or ONNX.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import models.nodes
from input_pipeline.framings.base import framing_of
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import Examples, Values
from models.heads.base import Head
from models.heads.registry import TASKS
from utils.arrays import Array, Arrays, T
from utils.formats import read_arrays, write_arrays
from utils.frozen import Description, Frozen, described, restored
from utils.metrics import Scored

if TYPE_CHECKING:
    from models.nodes.pretrained import PretrainedMember

_ROWS_PER_BATCH = 8192  # Bounds the memory of the features that are computed at a time.


class FittedModel(Frozen, stored_as="Model"):
    """Everything that training learned.

    Attributes:
        schema: How a table's cells become values, and how its rows make examples.
        head: The task, with its calibration.
        body: The learned function from a batch of examples to their estimates.
        pretrained: The model of `--pretrained`, if its answers are blended with the head's.
    """

    schema: Schema
    head: Head
    body: Node
    pretrained: "PretrainedMember | None" = None

    def answers(self, ops: Ops[T], rows: Values[T]) -> dict[str, T]:
        """Compute the export's outputs, for the examples whose rows lie end to end in `rows`."""
        framing = framing_of(self.schema)
        # The body gets the examples' features. The head gets, as a rule, their newest rows.
        examples, newest = framing.features(ops, rows)
        inputs = Inputs(ops, newest)
        answers = self.head.answers(inputs, self.body(Inputs(ops, examples)))
        if self.pretrained:
            quantiles = self.pretrained.quantiles(ops, self.schema, rows)
            answers = self.pretrained.blended(self.head, inputs, answers, quantiles)
        return framing.by_instance(ops, answers | self.head.outputs.string_outputs(ops, answers))

    def points(self, ops: Ops[T], rows: Values[T]) -> T:
        """Compute the examples' points in the space whose distances the body measures."""
        assert self.body.embedding
        examples, _ = framing_of(self.schema).features(ops, rows)
        return self.body.embedding(Inputs(ops, examples))

    def estimates(self, examples: Examples, ops: Ops = ARRAYS) -> Array:
        """Compute the body's estimates for any number of examples, before calibration."""
        batches = examples.batches(_ROWS_PER_BATCH)
        return np.concatenate([self.body(Inputs(ops, batch)) for batch in batches])

    def scored(self, rows: Rows, estimates: Array) -> Scored:
        """Pair the rows' labels with the calibrated answers that these estimates give."""
        inputs = Inputs(ARRAYS, rows.values.newest())
        answers = self.head.answers(inputs, estimates)
        if self.pretrained:
            quantiles = self.pretrained.quantiles_of(rows.values)
            answers = self.pretrained.blended(self.head, inputs, answers, quantiles)
        return self.head.scored_rows(rows, answers)

    def save(self, path: str) -> None:
        """Write the model to one `.npz` file."""
        description, arrays = described(self)
        write_arrays(path, {"model": description}, arrays)

    @classmethod
    def load(cls, path: str) -> Self:
        """Read a model that `save` wrote."""
        facts, arrays = read_arrays(path)
        return restored_value(facts["model"], arrays, {})


def import_stored_classes() -> None:
    """Import every head and node, so that `Frozen` knows the classes that a stored value names."""
    for task in (*TASKS, "several"):
        import_module(f"models.heads.{task}.head")
    for module in pkgutil.iter_modules(models.nodes.__path__, "models.nodes."):
        import_module(module.name)


def restored_value(description: Description, arrays: Arrays, shared: dict[str, Frozen]) -> Any:
    """Build a stored model, head or node from its JSON description and the arrays that it names.

    `shared` caches the parts that are built, so that calls with the same dictionary reuse them.
    """
    import_stored_classes()
    return restored(description, arrays, shared)
