"""Permutation importance without labels: how far the answers move when a column changes.

The other values come from made-up reference rows, in which each column is spread as in training.
Where there are labels, `lost_accuracy.py` is used instead. *Examples* here are inputs of the
export's `json` signature: an array for each column by its alias, with an entry for each example.
"""

import math
from operator import attrgetter

import numpy as np

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.requests.json_inputs import inputs_of
from input_pipeline.requests.request import Query
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from trainer.export.export import Export, count_rows
from trainer.export.summary import Importance
from trainer.scoring.references import reference_rows
from utils.arrays import Array, Arrays, take_arrays
from utils.errors import InputError

MAX_COLUMNS = 1000  # The work grows with their square.
_MAX_EXAMPLES = 1000
_MAX_ROWS_IN_EXAMPLES = 100_000  # An example may have many rows.
_ANSWERS_PER_ROUND = 2000  # Bounds the memory of one call of the model.
_ROWS_PER_EXTRA_ANSWER = 10  # Every so many rows of an example count as one more prediction.


def importance(export: Export, examples: Arrays, rounds: float = math.inf) -> dict[str, Importance]:
    """Measure each target's importances, in one round of predictions or up to so many.

    The result's keys are the prefixes of the targets' output names: `NAME/`, or an empty text for a
    lone target. If the examples are few, each is tried with several reference rows.
    """
    targets = export.by_prefix()
    return {
        prefix: _of_one_target(target, examples, len(targets), rounds)
        for prefix, target in targets.items()
    }


def max_examples(schema: Schema) -> int:
    """Return the most examples that `importance` uses for a model with this schema."""
    return max(1, min(_MAX_EXAMPLES, _MAX_ROWS_IN_EXAMPLES // schema.framing.example_rows))


def sample_from_rows(schema: Schema, rows: Rows, count: int) -> Arrays:
    """Draw up to `count` examples at random from a job's rows in memory."""
    chosen = np.random.default_rng(0).permutation(len(rows))[:count]
    return inputs_of(schema, rows.values.take(chosen).source_rows())


def sample_from_table(export: Export, data: Data, options: ReadOptions) -> Arrays:
    """Draw examples at random from a table of any size, by reservoir sampling.

    Each gets a random key, and those with the smallest keys are kept, sorted by key.
    """
    query, count = Query(options, export.head.outputs.width), max_examples(export.schema)
    random = np.random.default_rng(0)
    kept, keys = Arrays(), np.zeros(0)
    for batch in export.framing.map_requests(data, query, attrgetter("inputs")):
        keys = np.append(keys, random.random(count_rows(batch)))
        smallest = np.argsort(keys)[:count]
        keys = keys[smallest]
        for name, values in batch.items():
            kept[name] = np.concatenate([kept.get(name, values[:0]), values])[smallest]
    if not kept:
        raise InputError("there are no rows to look at.")
    return kept


def _of_one_target(
    export: Export, examples: Arrays, target_count: int, rounds: float
) -> Importance:
    """Measure one target's importances. The targets share each round between them."""
    schema, columns = export.schema, export.schema.features()
    if len(columns) > MAX_COLUMNS:
        return Importance(rows=0, effects=dict.fromkeys((column.name for column in columns), 0))
    distinct, total = count_rows(examples), max_examples(schema)
    examples = take_arrays(examples, np.arange(total) % distinct)
    references = reference_rows(schema, total)
    answer_cost = 1 + schema.framing.example_rows // _ROWS_PER_EXTRA_ANSWER
    round_size = max(1, _ANSWERS_PER_ROUND // (answer_cost * len(columns) * target_count))
    sums, done = np.zeros(len(columns)), 0
    while done < total and done < max(1, rounds * round_size):
        rows = slice(done, done + round_size)
        sums += _summed_effects(export, take_arrays(examples, rows), take_arrays(references, rows))
        done = min(done + round_size, total)
    ranking = np.argsort(-sums, kind="stable")
    effects = {columns[index].name: float(sums[index] / done) for index in ranking}
    return Importance(rows=min(done, distinct), effects=effects)


def _summed_effects(export: Export, examples: Arrays, references: Arrays) -> Array:
    """For each column, sum how far the answers move when it takes the references' values."""
    # One call answers a copy of the examples as they are, and then a copy for each swapped column.
    aliases = [column.alias for column in export.schema.features()]
    swapped = np.array([None, *aliases], object)[:, None]
    count, copies = count_rows(examples), {}
    for name, values in examples.items():
        # [copies, count] indices into the examples followed by the references. Only the copy that
        # swaps this column points into the references.
        rows = np.arange(count) + np.where(swapped == name, count, 0)
        copies[name] = np.concatenate([values, references[name]])[rows.ravel()]
    estimates = export.estimates(copies).reshape(len(swapped), count, -1)
    return export.head.outputs.effect_size(np.abs(estimates[1:] - estimates[0])).sum(axis=1)
