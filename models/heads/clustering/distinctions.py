"""Finding the few columns that set each cluster apart from all rows, and words for the report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from input_pipeline.column import Column
from input_pipeline.values import category_keys, iso_dates
from utils.arrays import Array

_MOST_DISTINCTIONS = 3  # For each cluster.
_LEAST_EFFECT = 0.3  # In standard deviations. A smaller difference is not worth a mention.
_LEAST_SHARE = 0.2  # A category must cover this much of a cluster to describe it.
_MOST_CATEGORIES = 100  # Of each column, only the commonest are tried.
_SURE_DEVIATIONS = 3  # A difference of fewer standard errors may be chance.
# Among n rows, no difference can exceed √n standard errors. Where this share of √n is less than
# `_SURE_DEVIATIONS`, it is enough.
_SURE_SHARE_OF_MOST = 0.6
_LONGEST_CATEGORY = 60  # In characters. A longer name is cut.


@dataclass(frozen=True)
class Distinction:
    """What the report words as "`column` is `words` `category` (`inside`, against `overall`)".

    Attributes:
        effect: The distance of the cluster's mean from the other rows', in standard deviations.
        column: The column's name.
        words: Such as "high", "late" or "mostly".
        inside: The cluster's mean, or the share of its rows that have the category.
        overall: The same of all rows.
        category: The category's name, if this is about one.
    """

    effect: float
    column: str
    words: str
    inside: float | str
    overall: float | str
    category: str = ""


class _Contrast(NamedTuple):
    """A cluster's mean `inside`, the `overall` mean, and the `effect` as in `Distinction`."""

    cluster: int
    effect: float
    inside: float
    overall: float


def distinctions(
    columns: Sequence[tuple[Column, Array]], clusters: Array, weights: Array
) -> dict[int, list[Distinction]]:
    """Return each cluster's distinctions, the strongest first, and at most one for a column.

    Each of the `columns` comes with its cells: numbers, or the keys (hashes) of categories.
    `clusters` has each row's cluster.
    """
    by_cluster = defaultdict(list)
    for column, cells in columns:
        describe = _of_categories if column.kind == "categorical" else _of_numbers
        candidates = describe(column, cells, clusters, weights)
        weakest_first = sorted(candidates, key=lambda pair: pair[1].effect)
        for cluster, strongest in dict(weakest_first).items():  # A dict keeps each one's last.
            by_cluster[cluster].append(strongest)
    return {
        cluster: sorted(listed, key=lambda distinction: -distinction.effect)[:_MOST_DISTINCTIONS]
        for cluster, listed in by_cluster.items()
    }


def category_names(column: Column) -> dict[int, str]:
    """Return each category's name by its key, the commonest first. Last is "", for missing."""
    names = [*column.vocabulary, ""]
    return dict(zip(category_keys(column, names).tolist(), names, strict=True))


def shown_mean(column: Column, mean: float) -> float | str:
    """Return a mean as the report shows it: for a column of dates, as YYYY-MM-DD."""
    return str(iso_dates([mean], "s")[0])[:10] if column.kind == "datetime" else float(mean)


def _of_numbers(
    column: Column, cells: Array, clusters: Array, weights: Array
) -> Iterator[tuple[int, Distinction]]:
    """Yield the clusters in which a number or a date is high, low or often missing."""
    present = ~np.isnan(cells)
    low, high = ("early", "late") if column.kind == "datetime" else ("low", "high")
    contrasts = _contrasts(cells[present], clusters[present], weights[present])
    for cluster, effect, inside, overall in contrasts:
        means = shown_mean(column, inside), shown_mean(column, overall)
        yield cluster, Distinction(effect, column.name, high if inside > overall else low, *means)
    yield from _of_category(column, "", ~present, clusters, weights)


def _of_categories(
    column: Column, cells: Array, clusters: Array, weights: Array
) -> Iterator[tuple[int, Distinction]]:
    """Yield the clusters in which one of a column's categories, or a blank, is common."""
    *named, missing = category_names(column).items()
    for key, name in [*named[:_MOST_CATEGORIES], missing]:
        yield from _of_category(column, name, cells == key, clusters, weights)


def _of_category(
    column: Column, name: str, has_it: Array, clusters: Array, weights: Array
) -> Iterator[tuple[int, Distinction]]:
    """Yield the clusters in which a category is over-represented. An empty `name` is missing."""
    if not has_it.any():
        return
    counts = np.bincount(clusters, has_it)
    shown = name if len(name) <= _LONGEST_CATEGORY else f"{name[:_LONGEST_CATEGORY]}…"
    contrasts = _contrasts(has_it.astype(np.float64), clusters, weights)
    for cluster, effect, inside, overall in contrasts:
        if inside > max(overall, _LEAST_SHARE) and counts[cluster] > 1:
            frequency = "mostly" if inside > 0.5 else "often"
            words = frequency if name else f"{frequency} missing"
            shares = f"{inside:.0%}", f"{overall:.0%}"
            yield cluster, Distinction(effect, column.name, words, *shares, shown)


def _contrasts(numbers: Array, clusters: Array, weights: Array) -> Iterator[_Contrast]:
    """Yield the clusters whose weighted mean differs much from the other rows', beyond chance."""
    if not weights.any() or not np.ptp(numbers[weights > 0]):
        return
    overall = np.average(numbers, weights=weights)
    deviation = np.sqrt(np.average((numbers - overall) ** 2, weights=weights))
    counts = np.bincount(clusters, weights > 0)
    totals, sums = np.bincount(clusters, weights), np.bincount(clusters, weights * numbers)
    rows = counts.sum()
    sure_deviations = min(_SURE_DEVIATIONS, _SURE_SHARE_OF_MOST * np.sqrt(rows))
    for cluster in np.flatnonzero((counts > 1) & (counts < rows)).tolist():
        inside = sums[cluster] / totals[cluster]
        # Dividing by the other rows' share turns the distance from all rows into that from them.
        effect = abs(inside - overall) / (1 - totals[cluster] / totals.sum()) / deviation
        standard_error = np.sqrt(1 / counts[cluster] + 1 / (rows - counts[cluster]))
        if effect >= max(_LEAST_EFFECT, sure_deviations * standard_error):
            yield _Contrast(cluster, float(effect), float(inside), float(overall))
