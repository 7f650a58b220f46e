"""The three back ends agree on each operation, and ONNX reads its inputs as files are read."""

import random

import numpy as np
import pyarrow as pa
import pytest

from input_pipeline.cells.dates import calendar
from input_pipeline.cells.tokens import normalised
from input_pipeline.column import Column
from input_pipeline.features.categorical import Categorical, KnownCategories, Lookup
from input_pipeline.features.text import Characters, alphabet_of
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS, Unsupported
from input_pipeline.schema import Schema
from input_pipeline.values import Values, read_cells
from models.backends.onnx.categories import fingerprints
from models.options import ACTIVATIONS
from tests.models.back_ends import in_onnx, in_tensorflow


def assert_alike(function, array, tolerance=0):
    expected = function(ARRAYS, array)
    for run in (in_tensorflow(function, array), in_onnx(function, array)):
        for rows in (slice(None), slice(0)):
            np.testing.assert_allclose(
                run(array[rows]), expected[rows], tolerance, tolerance, strict=True
            )


@pytest.mark.parametrize("name", [*sorted(set(ACTIVATIONS) - {"swish"}), "softmax", "log_softmax"])
def test_activations(name):
    sums = np.array([[-90, -7, -0.5, 0], [0.5, 6.5, 30, 90]], np.float32)
    assert_alike(lambda ops, x: ops.activation(name, x), sums, 1e-5)


@pytest.mark.parametrize("edges", [1, 2, 3, 7, 8, 64])
def test_ranks_on_and_beside_every_edge(edges):
    table = np.sort(np.random.default_rng(edges).normal(size=(3, edges)) * 1e9, axis=1)
    table[1, edges // 2 :] = np.inf
    on = np.minimum(table.T, 1e100)
    values = np.r_[on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)]
    assert_alike(lambda ops, x: ops.rank_by_column(table, x), values)


def test_lookups():
    keys = np.random.default_rng(0).integers(2**61, size=(2000, 2))
    lookup = Lookup.of(keys[:1500].T, [np.arange(1500) + 1] * 2)
    queries = np.r_[keys, keys[:5, ::-1], [[-1, 2**61 - 1]]]
    assert lookup(ARRAYS, queries)[:, 1].tolist() == [*range(1, 1501), *[0] * 506]
    assert_alike(lookup, queries)


def test_the_calendar_before_and_after_1970():
    seconds = np.r_[np.random.default_rng(0).integers(-(10**10), 10**10, 500), np.nan][:, None]
    assert_alike(lambda ops, x: ops.concatenate(list(calendar(ops, x).values())), seconds)


@pytest.mark.parametrize("seed", range(3))
def test_raw_texts_split_in_onnx_as_normalised_ones_do_elsewhere(seed):
    draw, letters = random.Random(seed), "aAzZ09 \t\n\u00a0\u200b.£ßẞΣςσİıéÉǅKж東ก🙂́"
    raw = [
        "".join(draw.choices(letters, k=draw.choice([0, 1, 5, 40, 1100]))).strip()
        for _ in range(60)
    ]
    texts = normalised(ARRAYS, pa.array(raw))
    alphabet = alphabet_of(pa.array([letters[:-3]]))  # The last three are unknown.
    characters = Characters.of(0, Column(name="text", kind="text", alphabet=alphabet))

    def tokens(ops, numbers, text):
        inputs = Inputs(ops, Values(numbers, numbers, [text]))
        return ops.concatenate([*characters.tokens(inputs), *inputs.shared(characters)], 0)

    expected, numbers = tokens(ARRAYS, np.zeros(60), texts), np.zeros(60)
    for back_end, given in ((in_onnx, raw), (in_tensorflow, texts.tolist())):
        given = np.array(given, object)
        np.testing.assert_array_equal(back_end(tokens, numbers, given)(numbers, given), expected)


@pytest.mark.parametrize(
    ("style", "vocabulary", "cells"),
    [
        ("plain", ["a", "two\r\nlines", "é", "NA"], ["A", "two\nlines", "two\rlines", "1.0"]),
        ("boolean", ["Yes", "no"], ["TRUE", "1.00", "0,0", "f", "n/a", "maybe"]),
        (
            "code",
            ["007", "1.50", "-3", "2,25", "x.0"],
            ["007.0", "7", "1,5", "1.500", "1.05", "-3.", "2.250", "x", "NA", "1.5.0", "3,", "+3"],
        ),
    ],
)
def test_onnx_tells_categories_apart_as_fingerprints_do(style, vocabulary, cells):
    column = Column(
        name="c", kind="categorical", style=style, vocabulary=vocabulary[1:], rare=vocabulary[:1]
    )
    cells, known = np.array([*vocabulary, "", *cells], object), KnownCategories.of([column])
    keys = read_cells(ARRAYS, pa.array(cells), column, Schema(rows=1, columns=[column]))
    expected = known(ARRAYS, keys[:, None])[:, 0]
    assert 0 < np.sum(expected == -1) < len(cells) - len(vocabulary) - 1
    run = in_onnx(lambda ops, x: fingerprints(ops, x, [column]), cells)
    for rows in (slice(None), slice(1), slice(0)):
        assert run(cells[rows]).tolist() == expected[rows].tolist()


def test_rare_categories_share_buckets_and_only_version_1_hashes_unseen_ones():
    old = Column(name="c", kind="categorical", vocabulary=["a"], counts=[5], distinct=3)
    new = old.model_copy(update={"rare": [*"bcdefghijk"], "distinct": 11})
    old = old.model_copy(update={"hashes_unlisted": True})
    keys = ARRAYS.fingerprint(pa.array(["a", "b", "k", "unseen"]))[:, None]
    before, now = (Categorical.of([each])(ARRAYS, keys)[:, 0].tolist() for each in (old, new))
    assert (now, min(before[1:]) > 1) == ([1, before[1], 0, 0], True)
    assert_alike(Categorical.of([new]), keys)
    with pytest.raises(Unsupported):
        in_onnx(Categorical.of([old]), keys)
