"""The few columns that set each cluster apart from all rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from input_pipeline.column import Column
from input_pipeline.values import category_keys, iso_dates
from utils.arrays import Array

_MOST_DISTINCTIONS = 3
_LEAST_EFFECT = 0.3
_LEAST_SHARE = 0.2  # A category must cover this much of a cluster to describe it.
_MOST_CATEGORIES = 100
_SURE_DEVIATIONS = 3
_LONGEST_CATEGORY = 60


@dataclass(frozen=True)
class Distinction:
    """Reads "`column` is `words` `category` (`own`, against `overall`)".

    `effect` is the cluster's distance from the other rows, in standard deviations of all.
    """

    effect: float
    column: str
    words: str
    own: float | str
    overall: float | str
    category: str = ""


@dataclass(frozen=True)
class _Contrast:
    """A cluster's mean and that of all rows."""

    cluster: int
    effect: float
    own: float
    overall: float


def distinctions(
    columns: Sequence[tuple[Column, Array]], clusters: Array, weights: Array
) -> dict[int, list[Distinction]]:
    """Each cluster's, the strongest first and one for a column. `columns` come with their cells."""
    found = defaultdict(list)
    for column, cells in columns:
        describe = _of_categories if column.kind == "categorical" else _of_numbers
        weakest_first = sorted(
            describe(column, cells, clusters, weights), key=lambda x: x[1].effect
        )
        for cluster, strongest in dict(weakest_first).items():
            found[cluster].append(strongest)
    return {
        cluster: sorted(own, key=lambda each: -each.effect)[:_MOST_DISTINCTIONS]
        for cluster, own in found.items()
    }


def category_names(column: Column) -> dict[int, str]:
    """Each category's spelling by its key, the commonest first. The missing one's is empty."""
    names = [*column.vocabulary, ""]
    return dict(zip(category_keys(column, names).tolist(), names, strict=True))


def shown_mean(column: Column, mean: float) -> float | str:
    return str(iso_dates([mean], "s")[0])[:10] if column.kind == "datetime" else float(mean)


def _of_numbers(
    column: Column, cells: Array, clusters: Array, weights: Array
) -> Iterator[tuple[int, Distinction]]:
    present = ~np.isnan(cells)
    low, high = ("early", "late") if column.kind == "datetime" else ("low", "high")
    for each in _contrasts(cells[present], clusters[present], weights[present]):
        own, overall = (shown_mean(column, mean) for mean in (each.own, each.overall))
        words = high if each.own > each.overall else low
        yield each.cluster, Distinction(each.effect, column.name, words, own, overall)
    yield from _of_category(column, "", ~present, clusters, weights)


def _of_categories(
    column: Column, cells: Array, clusters: Array, weights: Array
) -> Iterator[tuple[int, Distinction]]:
    *named, missing = category_names(column).items()
    for key, name in [*named[:_MOST_CATEGORIES], missing]:
        yield from _of_category(column, name, cells == key, clusters, weights)


def _of_category(
    column: Column, name: str, holds: Array, clusters: Array, weights: Array
) -> Iterator[tuple[int, Distinction]]:
    """The clusters in which the rows that hold this category are over-represented."""
    if not holds.any():
        return
    counts = np.bincount(clusters, holds)
    shown = name if len(name) <= _LONGEST_CATEGORY else f"{name[:_LONGEST_CATEGORY]}…"
    for each in _contrasts(holds.astype(np.float64), clusters, weights):
        if each.own > max(each.overall, _LEAST_SHARE) and counts[each.cluster] > 1:
            words = ("mostly" if each.own > 0.5 else "often") + " missing" * (not name)
            shares = f"{each.own:.0%}", f"{each.overall:.0%}"
            yield each.cluster, Distinction(each.effect, column.name, words, *shares, shown)


def _contrasts(numbers: Array, clusters: Array, weights: Array) -> Iterator[_Contrast]:
    """The clusters whose weighted mean differs from the other rows' by much, and not by chance."""
    if not weights.any() or not np.ptp(numbers[weights > 0]):
        return
    overall = np.average(numbers, weights=weights)
    deviation = np.sqrt(np.average((numbers - overall) ** 2, weights=weights))
    counts, totals = np.bincount(clusters, weights > 0), np.bincount(clusters, weights)
    sums, rows = np.bincount(clusters, weights * numbers), counts.sum()
    # Among n rows, nothing is more than √n standard errors off.
    sure = min(_SURE_DEVIATIONS, 0.6 * np.sqrt(rows))
    for cluster in np.flatnonzero((counts > 1) & (counts < rows)).tolist():
        own, count = sums[cluster] / totals[cluster], counts[cluster]
        effect = abs(own - overall) / (1 - totals[cluster] / totals.sum()) / deviation
        if effect >= max(_LEAST_EFFECT, sure * np.sqrt(1 / count + 1 / (rows - count))):
            yield _Contrast(cluster, float(effect), float(own), float(overall))
