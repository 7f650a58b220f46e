"""Choosing the number of clusters, on tables that have a known one."""

import numpy as np
import pandas as pd
import pytest

from models.heads.clustering.count import choose_count
from models.heads.clustering.sample import sample_points
from models.networks.kmeans import encoder_for
from tests.support import loaded


def blobs(sizes, centres, seed=0):
    """Each has a deviation of 1."""
    middles = np.repeat(np.array(centres, float), sizes, axis=0)
    return pd.DataFrame(np.random.default_rng(seed).normal(middles)).add_prefix("x")


def ring(count):
    angles = 2 * np.pi * (np.arange(count) + 0.3) / count
    return 4 * count * np.column_stack([np.cos(angles), np.sin(angles)])


def sample(frame, seed=0, **flags):
    data = loaded(frame, target_var=None, name="kmeanscluster", **flags)
    return sample_points(data.plan.rows, encoder_for(data.schema), seed)


def chosen(frame, **flags):
    count = choose_count(*sample(frame, **flags), seed=0)
    return count.clusters, count.real


@pytest.mark.parametrize(
    ("sizes", "centres"),
    [
        ([30] * 12, ring(12)),
        ([300, 40, 15, 10], ring(4)),
        ([4] * 3, ring(3)),
        ([60] * 3, [[0, 0], [8, 8], [200, 200]]),
        ([100] * 2, [[0, 0], [12, 0]]),
    ],
    ids=["many", "unequal", "few rows", "two neighbours and one far off", "long once scaled"],
)
def test_blobs_are_counted(sizes, centres):
    assert chosen(blobs(sizes, centres)) == (len(sizes), True)


def test_a_category_counts_only_if_it_goes_with_another_column():
    rows = blobs([60] * 3, ring(3))
    colours = np.random.default_rng(1).choice(["red", "green", "blue"], len(rows))
    assert chosen(rows.assign(colour=colours)) == (3, True)
    kinds = np.repeat(list("abcd"), 10)
    assert chosen(pd.DataFrame({"kind": kinds, "same": np.char.upper(kinds)})) == (4, True)


def test_rows_count_by_their_weights():
    rows = blobs([30] * 5, ring(5)).assign(w=np.repeat([1, 2, 3, 1e-6, 1e-6], 30))
    assert chosen(rows, weight_column="w") == (3, True)


@pytest.mark.parametrize("shape", ["normal", "uniform", "lognormal"])
def test_one_cloud_has_no_real_clusters(shape):
    cloud = getattr(np.random.default_rng(0), shape)(size=(200, 3))
    clusters, real = chosen(pd.DataFrame(cloud).add_prefix("x"))
    assert not real and 2 <= clusters <= 6


def test_too_few_rows_are_one_cluster():
    assert choose_count(np.eye(3), np.ones(3), 0).clusters == 1
    assert choose_count(np.empty((50, 0)), np.ones(50), 0).clusters == 1


def test_a_large_sorted_table_gives_a_bounded_and_seeded_sample():
    rows = blobs([10_000] * 2, ring(2))
    first, again, other = (sample(rows, seed)[0] for seed in (1, 1, 2))
    assert len(first) == 3000 and np.mean(first[:, 0] > 0) == pytest.approx(0.5, abs=0.05)
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_cloud_with_columns_of_few_values_has_no_real_clusters():
    random = np.random.default_rng(0)
    few = np.c_[random.poisson(0.6, 320), random.random(320) < 0.3]
    points = np.c_[random.normal(size=(320, 2)), few / few.std(axis=0) * [1, 0.6]]
    assert not choose_count(points, np.ones(320), 0).real
