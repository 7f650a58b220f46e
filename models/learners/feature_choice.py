"""Choosing which columns to generate features from."""

from collections.abc import Sequence
from itertools import combinations

import lightgbm
import numpy as np

from input_pipeline.features.categorical import Categorical, KnownCategories
from input_pipeline.features.codes import Codes
from input_pipeline.features.numeric import Datetime
from input_pipeline.features.text import Characters
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from models.learners.fold_data import FoldData
from models.nodes.features import PlainFeatures
from utils.arrays import Array
from utils.resources import usable_cores

PLAIN_LEVELS = 250  # The most that a category keeps among the plain features.
_MANY = 100
_STRONGEST_NUMBERS = 6
_MOST_SINGLES = 24
_MOST_CROSSES = 60

Combination = tuple[int, ...]


def plain_matrix(data: FoldData) -> tuple[PlainFeatures, Array]:
    """The plain features, and their values for every row.

    Where the target's past is an input, the time is seen as 0. With it, a model would only recall
    episodes, and that past already gives the level.
    """
    schema = data.schema
    numbers = schema.features("numeric", "datetime")
    hidden = schema.ordering_columns.time_column if schema.framing.sees_past_labels else None
    plain = PlainFeatures(
        Categorical.of(schema.features("categorical"), PLAIN_LEVELS),
        np.array([column.name != hidden for column in numbers], np.float64),
        [Characters.of(*each) for each in enumerate(schema.features("text"))],
        Datetime.of(numbers),
    )
    batches = data.values.batches(8192)
    return plain, np.concatenate([plain(Inputs(ARRAYS, batch)) for batch in batches])


class CodeColumns:
    """The categories and whole numbers that are worth treating as codes, judged without labels.

    `usable` are places among the categories followed by the `whole` numbers. Crosses pay where
    `many` of them have many values, which trees cannot split well.
    """

    def __init__(self, data: FoldData) -> None:
        categories, numbers = (
            data.schema.features("categorical"),
            data.schema.features("numeric", "datetime"),
        )
        self.whole = [i for i, each in enumerate(numbers) if each.whole and each.kind == "numeric"]
        self.distinct = [each.distinct for each in categories + [numbers[i] for i in self.whole]]
        rows = data.plan.training
        coded = [True] * len(categories) + [
            _may_be_codes(data.values.numbers[rows, i]) for i in self.whole
        ]
        self.usable = [
            i for i, count in enumerate(self.distinct) if count <= len(rows) / 2 and coded[i]
        ]
        self.many = sum(self.distinct[i] > _MANY for i in self.usable) >= max(
            4, len(self.usable) / 3
        )


class FeatureChoice:
    """Codes of the strongest categories and whole numbers, alone and crossed; and pairs of the
    strongest numbers that are not monotone.

    Each of the `selection_sets` makes its own choice. `codes` and `pairs` hold those of all, and
    `own_codes` and `own_pairs` each one's places in them. `ids` are every row's codes.
    """

    def __init__(self, data: FoldData) -> None:
        columns, categories = data.shared(CodeColumns), data.schema.features("categorical")
        numbers, first = data.schema.features("numeric", "datetime"), len(categories)
        places = [*range(first), *(first + i for i in columns.whole)]
        varied = [] if columns.many else [i for i, each in enumerate(numbers) if each.distinct > 2]
        varied = [i for i in varied if numbers[i].name not in data.directions]
        codes, pairs = [], []
        for rows in data.plan.selection_sets:
            gains = _gains(data, rows)
            usable = sorted(columns.usable, key=lambda i: -gains[places[i]])
            singles = [(i,) for i in usable if columns.distinct[i] > 2][:_MOST_SINGLES]
            crosses: list[Combination] = [
                *combinations(sorted(usable[: 9 if columns.many else 6]), 2)
            ]
            crosses += combinations(sorted(usable[:6] if columns.many else []), 3)
            codes.append(singles + crosses[:_MOST_CROSSES])
            strongest = sorted(varied, key=lambda i: -gains[first + i])[:_STRONGEST_NUMBERS]
            pairs.append(list(combinations(sorted(strongest), 2)))
        every, self.own_codes = _united(codes)
        self.pairs, self.own_pairs = _united(pairs)
        self.counted = [i for i, each in enumerate(every) if columns.many or len(each) == 1]
        training, known = data.values.take(data.plan.training), KnownCategories.of(categories)
        self.codes = Codes.of(training, known, columns.whole, every)
        self.ids = self.codes(Inputs(ARRAYS, data.values))


def _united(choices: Sequence[Sequence[Combination]]) -> tuple[list[Combination], list[list[int]]]:
    every = sorted({each for choice in choices for each in choice})
    return every, [sorted(map(every.index, choice)) for choice in choices]


def _gains(data: FoldData, rows: Array) -> Array:
    """Each plain column's gain in a small model of these rows."""
    matrix, random = data.shared(plain_matrix)[1], np.random.default_rng(data.seed)
    most = min(10_000, 1_000_000 // matrix.shape[1])
    targets, rows = (
        data.supervised.centred_targets(data.labels, rows),
        random.permutation(rows)[:most],
    )
    dataset = lightgbm.Dataset(matrix[rows], targets[rows] @ random.normal(size=targets.shape[1]))
    settings = {"num_leaves": 16, "learning_rate": 0.2, "feature_fraction": 0.6, "max_bin": 63}
    settings |= {"verbose": -1, "num_threads": usable_cores(), "feature_pre_filter": False}
    settings |= {"deterministic": True, "force_col_wise": True}
    return lightgbm.train(settings, dataset, 30).feature_importance("gain")


def _may_be_codes(numbers: Array) -> bool:
    """Whether neighbouring values differ in how common they are, as codes do and amounts do not."""
    counts = np.unique(numbers, return_counts=True)[1]
    return len(counts) <= _MANY or np.mean(np.diff(counts) ** 2 / (counts[1:] + counts[:-1])) > 2
