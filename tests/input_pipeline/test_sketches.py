"""Bounded summaries, merged from many pieces."""

from functools import reduce
from operator import add

import numpy as np
import pyarrow as pa
import pytest

from input_pipeline.sketches import Commonest, Distinct, Spread


def test_a_small_spread_is_exact():
    spread = Spread.of(np.array([4, np.nan, 1, 9]), np.array([1, 5, 2, 0]))
    assert (spread.count, spread.mean, spread.std, spread.whole) == (3, 2, 3**0.5, True)
    assert spread.quantiles(3) == [1, 1, 4]
    assert Spread.of(np.array([np.nan]), np.array([1])).quantiles(3) == []


@pytest.mark.parametrize("arranged", [np.sort, np.asarray])
def test_merged_spreads_keep_moments_and_quantiles(arranged):
    values = arranged(1e9 + np.random.default_rng(0).lognormal(size=100_000))
    spread = reduce(add, (Spread.of(part, np.ones(len(part))) for part in np.split(values, 50)))
    assert spread.mean == pytest.approx(values.mean(), abs=1e-5)
    assert spread.std == pytest.approx(values.std(ddof=1))
    assert len(spread.points) <= 4096
    quantiles = spread.quantiles(11)
    assert (quantiles[0], quantiles[-1]) == (values.min(), values.max())
    ranks = np.searchsorted(np.sort(values), quantiles) / len(values)
    np.testing.assert_allclose(ranks, np.linspace(0, 1, 11), atol=0.005)


@pytest.mark.parametrize(("count", "error"), [(0, 0), (3000, 0), (300_000, 0.05)])
def test_distinct_counts_overlapping_pieces_once(count, error):
    keys = np.arange(count)
    distinct = Distinct.of(keys[: count * 2 // 3]) + Distinct.of(keys[count // 3 :])
    assert distinct.count == pytest.approx(count, rel=error)
    assert len(distinct.hashes) <= 4096


def test_commonest_adds_counts_and_knows_when_it_was_cut():
    first = Commonest.of(pa.array(["a", "b", "a", "unused"]), np.array([1, 3, 1, 0]))
    both = first + Commonest.of(pa.array(["c", "a"]), np.array([1, 5]))
    assert (both.texts.to_pylist(), both.counts.tolist()) == (["a", "b", "c"], [7, 3, 1])
    assert both.complete
    cut = Commonest.of(both.texts, both.counts, limit=2)
    assert cut.texts.to_pylist() == ["a", "b"]
    assert not (first + cut).complete


def test_commonest_is_bounded_in_bytes():
    long = Commonest.of(pa.array([letter * 1_500_000 for letter in "abcd"]), np.ones(4))
    assert len(long.texts) == 2
