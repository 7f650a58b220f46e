"""Permutation importance with labels: how much worse a model scores when a column is shuffled.

A column's values are passed on from each example to another, so they keep their distribution and
say nothing of the label (Breiman, 2001). With several targets, the results are keyed by the
*prefix* of each one's outputs, which is `NAME/`. A lone target's prefix is empty.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from input_pipeline.ops import FINGERPRINTS
from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Data, Table
from input_pipeline.requests.request import Query, Request
from input_pipeline.schema import Schema
from models.heads.base import Head
from trainer.export.export import Export
from trainer.export.summary import Importance
from trainer.scoring.evaluation import scored_request
from trainer.scoring.importance import MAX_COLUMNS, max_examples
from utils.arrays import Array
from utils.errors import InputError
from utils.log import notice
from utils.metrics import HIGHER_IS_BETTER, Scored

_EXAMPLES_FACTOR = 4  # Scores are noisier than movements, so so many times the examples are used.


def can_measure_lost_accuracy(schema: Schema) -> bool:
    """Tell whether a model's rows each have a label, and its columns are few enough to try."""
    has_labels = bool(schema.targets) and schema.framing.answers_rows
    return has_labels and len(schema.features()) <= MAX_COLUMNS


def lost_accuracy(
    head: Head, schema: Schema, scored_with_shuffled: Callable[[str | None], Scored]
) -> dict[str, Importance]:
    """Measure by how much each target's default metric worsens without each of its columns.

    `scored_with_shuffled` scores the examples with one column shuffled, or for None as they are.
    """

    def errors(scored: Scored) -> Array:
        """Return each target's score, negated if higher is better. An undefined one is 0."""
        scores = []
        for prefix, part in head.by_prefix.items():
            of_target = scored.parts.get(prefix[:-1], scored)
            score = part.measure(part.metric, of_target) if len(of_target.labels) else 0
            scores.append(-score if part.metric in HIGHER_IS_BETTER else score)
        return np.nan_to_num(scores)

    whole = scored_with_shuffled(None)
    base = errors(whole)
    # An exposure only scales the estimates, and so is no column that they could do without.
    names = [column.name for column in schema.features() if column.role != "exposure"]
    losses = {name: errors(scored_with_shuffled(name)) - base for name in names}
    by_prefix = {}
    for index, (prefix, part) in enumerate(head.by_prefix.items()):
        effects = {name: float(of_column[index]) for name, of_column in losses.items()}
        effects = dict(sorted(effects.items(), key=lambda pair: -pair[1]))
        by_prefix[prefix] = Importance(rows=len(whole.labels), effects=effects, metric=part.metric)
    return by_prefix


def derangement(count: int) -> Array:
    """Return a random permutation of `count` positions in which none stays, unless it is alone."""
    order = np.random.default_rng(0).permutation(count)
    return np.roll(order, 1)[np.argsort(order)]


def on_table(export: Export, data: Data, options: ReadOptions) -> dict[str, Importance] | None:
    """Measure on a sample of a table's rows. None if they, or the model's task, have no labels."""
    schema = export.schema
    if not can_measure_lost_accuracy(schema):
        return None
    names = Table(data, options, Expected.from_schema(schema)).names
    if any(column.name not in names for column in schema.label_columns):
        return None
    try:
        sample = _labelled_sample(export, data, options)
    except InputError as error:
        notice(f"importance is measured without labels, since these cannot be used: {error}")
        return None

    def scored_with_shuffled(name: str | None) -> Scored:
        inputs = dict(sample.inputs)
        if name is not None:
            alias = str(schema.named(name).alias)
            inputs[alias] = inputs[alias][derangement(sample.instances)]
        return scored_request(export, replace(sample, inputs=inputs), sample.facts)

    return lost_accuracy(export.head, schema, scored_with_shuffled)


def _labelled_sample(export: Export, data: Data, options: ReadOptions) -> Request:
    """Draw labelled examples from a table of any size. The rows of a query are drawn together.

    Each gets a random key, or its query's hash, and those with the smallest keys are kept.
    """
    query = Query(options, export.head.outputs.width, export.target)
    count, random = _EXAMPLES_FACTOR * max_examples(export.schema), np.random.default_rng(0)
    kept: list[Request] = []
    for request in export.framing.map_requests(data, query, _unchanged):
        drawn = request.facts.get("queries", random.integers(FINGERPRINTS, size=request.instances))
        both = Request.joined([*kept, replace(request, facts=request.facts | {"keys": drawn})])
        keys = both.facts["keys"]
        kept = [both.take(np.flatnonzero(keys <= np.sort(keys)[:count][-1]))]
    if not kept:
        raise InputError("there are no rows to look at.")
    return kept[0]


def _unchanged(request: Request) -> Request:
    return request
