"""Starting a network from the weights of an earlier one, whose inputs were encoded differently.

New rows bring other scales, buckets and categories, and perhaps other columns. So the weights that
touch the inputs cannot just be copied. They are fitted instead, by least squares, to give what the
earlier layer gives on a sample of the new rows. All later weights are copied. A new column thus
starts without any effect, and a new category with the effect of an unknown one.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, hstack
from sklearn.linear_model import Ridge

from input_pipeline.features.categorical import offsets
from input_pipeline.features.encoder import Encoder
from input_pipeline.features.generated import incidence_of
from input_pipeline.framings.base import framing_of
from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK, Values, cells_by_name, values_of
from models.model import FittedModel
from models.networks.dnn import PerceptronLayer
from models.networks.layers import ProjectionLayer, as_array
from models.networks.network import Blueprint, GradientNetwork, Network
from models.networks.polynomial import PolynomialLayer
from models.nodes import networks
from utils.arrays import Array
from utils.tensorflow import keras

_MOST_ROWS = 20_000
_PENALTY = 1e-3  # Just enough to choose small weights where several would fit alike.


@dataclass(frozen=True)
class _Sample:
    """The same rows as the `new` network and the `old` one take them, with their schemas."""

    new: Inputs
    old: Inputs
    new_schema: Schema
    old_schema: Schema


def take_over_weights(network: Network, blueprint: Blueprint, earlier: FittedModel) -> None:
    """Give a newly built network the weights of an earlier one that has the same layers."""
    assert isinstance(network, GradientNetwork)
    chosen = np.random.default_rng(blueprint.seed).permutation(len(blueprint.rows))[:_MOST_ROWS]
    values = blueprint.rows.values.take(chosen).whole()
    schema, old_schema = (framing_of(x).example_schema for x in (blueprint.source, earlier.schema))
    old_values = _as_earlier(values, schema, old_schema)
    sample = _Sample(Inputs(ARRAYS, values), Inputs(ARRAYS, old_values), schema, old_schema)
    for layer, part in zip(network.layers, networks.network_parts(earlier.body), strict=True):
        if isinstance(part, networks.Perceptron):
            _fit_perceptron(layer, part, sample)
        elif isinstance(part, networks.Polynomial):
            _fit_polynomial(layer, part, sample)
        else:
            _fit_projection(layer, part, sample)


def _as_earlier(values: Values, schema: Schema, old_schema: Schema) -> Values:
    """Arrange rows by the earlier schema. A column that is gone, or of another kind, is missing."""
    rows, cells = len(values), cells_by_name(schema, values)
    missing = {"categorical": np.full(rows, BLANK), "text": pa.array([""] * rows)}
    kinds = {column.name: column.kind for column in schema.features()}
    for column in old_schema.features():
        if kinds.get(column.name) != column.kind:
            cells[column.name] = missing.get(column.kind, np.full(rows, np.nan))
    return values_of(old_schema, cells)


def _fit_projection(layer: ProjectionLayer, earlier: Node, sample: _Sample) -> None:
    """Fit a linear layer's tables and bias to the outputs of the earlier one."""
    node = layer.frozen()
    assert isinstance(node, networks.Projection)
    encoder, batch = node.encoder, sample.new.shared(node.encoder)
    ids, sizes = batch["categorical"], encoder.category_sizes
    if node.wide:
        ids, sizes = np.c_[ids, batch["wide"]], sizes + encoder.wide_sizes
    tables = layer.of_numbers, layer.of_ids, layer.of_tokens
    designs = (
        csr_array(batch["numeric"]),
        incidence_of(ids + offsets(sizes), sum(sizes)),
        _token_shares(batch["tokens"], encoder.tokens.size),
    )
    used = [
        (table, design) for table, design in zip(tables, designs, strict=True) if table is not None
    ]
    weights, bias = _least_squares(hstack([x for _, x in used], "csr"), sample.old[earlier])
    ends = np.cumsum([0, *(design.shape[1] for _, design in used)])
    for (table, _), (start, end) in zip(used, pairwise(ends), strict=True):
        table.assign(weights[start:end])
    layer.bias.assign(bias)


def _fit_polynomial(layer: PolynomialLayer, earlier: networks.Polynomial, sample: _Sample) -> None:
    _fit_projection(layer.linear, earlier.linear, sample)
    _fit_projection(layer.factors, earlier.factors, sample)
    layer.terms.assign(earlier.terms)


def _fit_perceptron(layer: PerceptronLayer, earlier: networks.Perceptron, sample: _Sample) -> None:
    """Fit the embeddings and the first dense layer, and copy the others.

    The earlier layers have their batch norms folded in. So each new batch norm is set to leave its
    inputs as they are.
    """
    _fit_embeddings(layer, earlier.inputs, sample)
    hidden, new_inputs = sample.old[earlier.inputs], layer.inputs.node(as_array)(sample.new)
    remaining = iter(earlier.layers)
    for part in layer.stack.layers:
        if isinstance(part, keras.layers.Dense):
            dense = next(remaining)
            sums = hidden @ dense.kernel + dense.bias
            is_first = dense is earlier.layers[0]
            part.set_weights(
                _least_squares(new_inputs, sums) if is_first else [dense.kernel, dense.bias]
            )
            hidden = ARRAYS.activation(dense.activation, sums)
        elif isinstance(part, keras.layers.BatchNormalization):
            means, variances = sums.mean(axis=0), sums.var(axis=0)
            part.set_weights([np.sqrt(variances + part.epsilon), means, means, variances])


def _fit_embeddings(layer: PerceptronLayer, earlier: networks.DenseInputs, sample: _Sample) -> None:
    """Fit the vectors of each large category and text to the earlier ones of the same column."""
    node = layer.inputs.node(as_array)
    encoder, batch = node.encoder, sample.new.shared(node.encoder)
    old_vectors = _vectors_by_column(earlier, sample)
    if layer.inputs.of_ids is not None:
        table, start = np.array(layer.inputs.of_ids), 0
        for index, name in _large_categories(encoder, sample.new_schema).items():
            if name in old_vectors:
                table[start + batch["categorical"][:, index]] = old_vectors[name]
            start += encoder.category_sizes[index]
        layer.inputs.of_ids.assign(table)
    if layer.inputs.of_tokens is not None:
        table = np.array(layer.inputs.of_tokens)
        spans = pairwise(np.cumsum([0, *encoder.token_widths]))
        for column, (start, end) in zip(sample.new_schema.features("text"), spans, strict=True):
            if column.name in old_vectors:
                shares = _token_shares(batch["tokens"][:, start:end], len(table))
                seen = np.unique(shares.indices)
                table[seen] = _least_squares(shares, old_vectors[column.name])[0][seen]
        layer.inputs.of_tokens.assign(table)


def _vectors_by_column(earlier: networks.DenseInputs, sample: _Sample) -> dict[str, Array]:
    """Return the rows' earlier embeddings, which are the last of the input layer's outputs."""
    widths: dict[str, Any] = {}
    if earlier.id_embeddings is not None:
        names = _large_categories(earlier.encoder, sample.old_schema).values()
        widths |= dict.fromkeys(names, earlier.id_embeddings.shape[1])
    if earlier.token_embeddings is not None:
        texts = (column.name for column in sample.old_schema.features("text"))
        widths |= dict.fromkeys(texts, earlier.token_embeddings.shape[1])
    outputs = sample.old[earlier]
    ends = outputs.shape[1] - sum(widths.values()) + np.cumsum([0, *widths.values()])
    return {
        x: outputs[:, start:end] for x, (start, end) in zip(widths, pairwise(ends), strict=True)
    }


def _large_categories(encoder: Encoder, schema: Schema) -> dict[int, str]:
    """Return the names of the categorical columns that are embedded, by their indices."""
    pairs = enumerate(zip(schema.features("categorical"), encoder.categorical.sizes, strict=True))
    return {i: column.name for i, (column, size) in pairs if size > networks.MOST_ONE_HOT_LEVELS}


def _token_shares(tokens: Array, size: int) -> csr_array:
    """Return `[rows, size]`: what a network multiplies each token's weights by. Id 0 is padding."""
    rows, places = np.nonzero(tokens)
    shares = 1 / np.sqrt(np.count_nonzero(tokens, axis=1)[rows])
    return csr_array((shares, (rows.astype(np.int32), tokens[rows, places])), (len(tokens), size))


def _least_squares(design: Array | csr_array, outputs: Array) -> list[Array]:
    """Return the `[columns, width]` weights and the bias that map a matrix to these outputs."""
    fitted = Ridge(_PENALTY, max_iter=200).fit(design.astype(np.float64), outputs)
    return [fitted.coef_.reshape(outputs.shape[1], -1).T, np.reshape(fitted.intercept_, -1)]
