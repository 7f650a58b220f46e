"""The families of models that a search tries, each with its first candidates and its ranges.

Each function in `PORTFOLIO` returns a family adapted to the data's shape, or None if it does not
suit the data. To add a family, add a function. `ModelFamily` documents the fields, and each learner
its settings.

A candidate is a family with one choice of settings, and trains in *slices* of time. Its setting
`generated` adds engineered features, such as target means and ratios. A *wide* table has more
columns than models can sift, so `screened` keeps only those that go with the target on their own.
The head is the task, and its `units` are the outputs for each row, such as one for each class.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from models.heads.composite import Composite
from models.learners.all_rows.boosting import StreamedBoosting
from models.learners.boosting import Boosting
from models.learners.boosting_objectives import MOST_ROWS_PER_QUERY
from models.learners.boosting_rounds import MOST_LEAVES
from models.learners.contract import Learner, Settings
from models.learners.discriminant import Discriminant
from models.learners.feature_choice import CodeColumns
from models.learners.fold_data import FoldData
from models.learners.forest import ExtraTrees
from models.learners.kernel import Kernel
from models.learners.plain_features import PLAIN_LEVELS
from models.learners.ridge import Ridge
from models.learners.rule import RuleLearner
from models.learners.screening import is_wide, needs_screening
from models.learners.separately import Separately
from models.registry import CUSTOM
from models.registry import family as network_family
from trainer.fitting.search.families import ModelFamily, Range
from trainer.job.options import TrainOptions

# Boosting's candidates are compared at this learning rate, and the best are trained again slower.
QUICK_RATE = 0.1
MANY_CLASSES = 50  # With more, discriminant analysis takes the place of forests and kernels.
_TENSORFLOW_BYTES = 2e9  # The memory that a Dask worker needs for a family that uses TensorFlow.
_MOST_KERNEL_ROWS = 60_000  # With more training rows, the kernel family is not tried.
_KERNEL_ROWS_PER_SECOND = 15_000  # About how fast it fits the rows of its folds.
_CROSSED_CELLS_PER_SECOND = 500_000  # Of the table, that the linear model makes crosses of.
# With more examples that are steps ahead of series, families that learn only a mean are not tried.
# Their set-up alone would take the time of those that also learn the median, which is scored.
_MANY_STEPS = 20_000
_STEP_BINS, _STEP_COLUMNS = 63, 0.4  # The most bins, and share of columns, of first trees on those.
_CANDIDATES_SHARE = 0.5  # Of the time, for the first slices of all `--candidates` together.
# The discriminant's time grows with the cube of its columns, of which each level makes one.
_MOST_DISCRIMINANT_LEVELS = 1000
_RARE_ROWS_PER_LEAF = 4  # The usual trees have so many rows outside the commonest class per leaf.
_FEW_RARE_ROWS = 20  # With fewer outside the commonest class, all thresholds are drawn at random.
_EITHER = (False, True)


def builtin_families(options: TrainOptions, data: FoldData) -> list[ModelFamily]:
    """Return the families that this job's search tries unasked, the cheap ones first."""
    suitable = filter(None, (make(data) for make in PORTFOLIO))
    chosen = [family for family in suitable if options.name in family.searches]
    if data.plan.rows.discrete and data.supervised.units > 1:
        # Boosting grows a tree for each class, so its second family is then the costliest.
        chosen.sort(key=lambda family: family.name == "random boosted trees")
    if data.source.framing.steps_ahead and len(data.plan.training) > _MANY_STEPS:
        chosen = [_for_many_steps(family) for family in chosen if family.parts != "each mean"]
    chosen += [_rule(name, position) for name, position in data.supervised.rule_columns.items()]
    # Some of the learners' columns have monotone constraints, which not every family can keep.
    if data.number_directions.any():
        chosen = [family for family in chosen if family.monotone]
    if isinstance(data.head, Composite):
        chosen = [_for_parts(family) for family in chosen]
    # Among all of a wide table's columns, a few generated ones would be lost. Texts need them.
    keeps_wide = is_wide(data.source) and not data.shared(needs_screening)
    if data.low_memory or (keeps_wide and not _has_text(data)):
        chosen = [_without_generated(family) for family in chosen]
    if data.shared(needs_screening):
        return [_with_screening(family) for family in chosen]
    return chosen


def requested_families(options: TrainOptions) -> list[ModelFamily]:
    """Return a family for each network that `--candidates` names."""

    def family(name: str) -> ModelFamily:
        from trainer.fitting.loop.learner import NetworkLearner  # Only networks need Keras.

        return ModelFamily(
            name,
            lambda settings, _: NetworkLearner(name, options, settings),
            share=_CANDIDATES_SHARE / len(options.candidates),
            streaming=lambda settings, _: NetworkLearner(name, options, settings, streams=True),
            # Workers may lack the user's code.
            worker_bytes=math.inf if network_family(name) is CUSTOM else _TENSORFLOW_BYTES,
        )

    return [family(name) for name in options.candidates]


def _rule(name: str, position: int) -> ModelFamily:
    """Return a family that learns nothing, and predicts the numeric feature at this position.

    Such a feature is a prediction in itself, as a seasonal baseline is.
    """
    return ModelFamily(name, lambda *_: RuleLearner(position), 0.001, least_seconds=0, free=True)


def _for_parts(family: ModelFamily) -> ModelFamily:
    """Adapt a family to a task of several parts, such as several targets.

    Unless the family learns the parts together, it is trained once for each.
    """
    if family.parts == "together":
        return family
    means = family.parts == "each mean"
    return replace(
        family,
        learner=partial(Separately, family.learner, means),
        streaming=family.streaming and partial(Separately, family.streaming, means),
    )


def _without_generated(family: ModelFamily) -> ModelFamily:
    """Adapt a family to a job that does without generated features."""
    configs = [config | {"generated": False} for config in family.initial_configs]
    return replace(
        family,
        settings=family.settings | {"generated": False},
        initial_configs=tuple(x for n, x in enumerate(configs) if x not in configs[:n]),
        space={name: values for name, values in family.space.items() if name != "generated"},
    )


def _for_many_steps(family: ModelFamily) -> ModelFamily:
    """Adapt a family to many examples that are steps ahead of series.

    Their features are numerous, noisy and alike. So trees lose nothing by seeing a part of them in
    coarse bins, and features that are generated from them cost more time than they repay.
    """
    family = _without_generated(family)
    if family.learner is not Boosting:
        return family
    configs = []
    for config in family.initial_configs:
        columns = min(config["feature_fraction"], _STEP_COLUMNS)
        configs.append(config | _trees(config["num_leaves"], columns, max_bin=_STEP_BINS))
    return replace(family, initial_configs=tuple(configs))


def _with_screening(family: ModelFamily) -> ModelFamily:
    """Adapt a family to a wide table, by screening its candidates' columns.

    Some families also get one candidate with all columns, since those may matter only together.
    """
    configs = family.initial_configs
    if unscreened := _WITH_ALL_COLUMNS.get(family.name):
        configs = (configs[0], unscreened | {"screened": False, "generated": False}, *configs[1:])
    return replace(family, settings=family.settings | {"screened": True}, initial_configs=configs)


def _has_text(data: FoldData) -> bool:
    return bool(data.schema.features("text"))


def _has_high_cardinality(data: FoldData) -> bool:
    """Tell whether there are texts, or columns of many categories or ids.

    Plain features say little of those.
    """
    if data.low_memory or is_wide(data.source):
        return _has_text(data)
    return _has_text(data) or data.shared(CodeColumns).has_high_cardinality


def _has_large_category(data: FoldData) -> bool:
    """Tell whether a category has more levels than the plain features keep.

    That does not count for examples of several rows, whose earlier labels already describe each
    series. Nor does it for a table on disk, where generated features take too long to try first.
    """
    if data.stream or data.source.framing.example_shape:
        return False
    return any(len(x.vocabulary) > PLAIN_LEVELS for x in data.schema.features("categorical"))


def _trees(leaves: int, columns: float, **settings: Any) -> Settings:
    """Return LightGBM's settings for trees of so many leaves, on this share of the columns."""
    return {"num_leaves": leaves, "feature_fraction": columns, **settings}


def _slower(settings: Settings, factor: float) -> Settings:
    """Return boosting's settings with the learning rate divided by `factor`."""
    return settings | {"learning_rate": round(settings["learning_rate"] / factor, 4)}


def _hurried(settings: Settings, share: float) -> Settings:
    """Return the learning rate at which boosting ends within this share of an earlier time."""
    return {"learning_rate": round(min(QUICK_RATE, settings["learning_rate"] / min(1, share)), 4)}


def _best_cycle(settings: Settings, share: float) -> Settings:
    """Return RealMLP's settings for a brief cycle and then its best, which shrinks to fit."""
    if not settings.get("cycles"):
        return {}
    return {"cycles": [settings["cycles"][-1] / 32, settings["cycles"][-1]], "stop": 1.0}


def _boosting(name: str, data: FoldData, settings: Settings, *configs: Settings) -> ModelFamily:
    """Return a family of boosted trees with these common settings and these first candidates."""
    rows = len(data.plan.training)
    space: dict[str, Any] = {
        "num_leaves": Range(3, min(MOST_LEAVES, max(48, rows // 20))),
        "feature_fraction": Range(0.1, 1.0),
        "min_data_in_leaf": Range(1, min(100, max(2, rows // 20))),
        "lambda_l2": Range(0.1, 50.0),
        "bagging_fraction": (0.6, 0.8, 1.0),
        "max_bin": (63, 255, 1023),
    }
    if not _has_text(data):
        space["generated"] = _EITHER
    return ModelFamily(
        name,
        Boosting,
        share=0.07,
        settings={"learning_rate": QUICK_RATE, "generated": _has_text(data)} | settings,
        initial_configs=configs,
        space=space,
        slower=_slower,
        in_one_slice=_hurried,
        time_priority=0.8,
        searches=("auto", "boostedtrees"),
        # From disk, it learns only the losses that LightGBM knows.
        streaming=StreamedBoosting if data.supervised.learner_hints.boosting else None,
        parts="each loss",
        monotone=True,
    )


def _boosted(data: FoldData) -> ModelFamily:
    """Return the family of ordinary gradient-boosted trees."""
    leaves = _usual_leaves(data)
    first = _trees(leaves, 0.7, bagging_fraction=0.8)
    if _has_large_category(data):
        first["generated"] = True
    return _boosting(
        "boosted trees",
        data,
        # With very few rare rows, the best splits hug those and miss new ones.
        {"extra_trees": True} if data.plan.rows.rare_count < _FEW_RARE_ROWS else {},
        first,
        _trees(_small(leaves), 0.5, bagging_fraction=0.8),
        _trees(max(2, leaves // 2), 0.3, lambda_l2=5.0, generated=True),
        _trees(min(MOST_LEAVES, 2 * leaves), 0.6, max_bin=1023, min_data_in_leaf=5),
    )


def _randomised(data: FoldData) -> ModelFamily:
    """Return the family of boosted trees whose split thresholds are drawn at random."""
    leaves = _usual_leaves(data)
    small, generated = _small(leaves), leaves > 32 or _has_text(data)
    return _boosting(
        "random boosted trees",
        data,
        {"extra_trees": True},
        _trees(leaves, 0.3, generated=True, min_data_in_leaf=5),
        _trees(small, 0.4, bagging_fraction=0.8, generated=generated, min_data_in_leaf=5),
        _trees(leaves, 0.8, min_data_in_leaf=5),
    )


def _ranking(data: FoldData) -> ModelFamily | None:
    """Return boosted trees that learn the order within each query, for a task that has queries."""
    queries = data.plan.rows.groups
    if queries is None or not data.supervised.learner_hints.ranks_queries:
        return None
    if np.unique(queries, return_counts=True)[1].max() > MOST_ROWS_PER_QUERY:
        return None
    leaves = _usual_leaves(data)
    family = _boosting(
        "ranking trees",
        data,
        {"objective": "lambdarank"},
        _trees(leaves, 0.5, bagging_fraction=0.8),
        _trees(leaves, 0.3, extra_trees=True),
    )
    return replace(family, streaming=None)


def _usual_leaves(data: FoldData) -> int:
    """Return how many leaves the first trees get.

    Large trees suit a large table. If it is noisy, they soon stop, and so cost little. But a
    tree needs several rows of the rarer classes for each leaf, or it isolates them by noise.
    """
    leaves = int(np.clip(len(data.plan.training) // 250, 24, 160))
    return max(2, min(leaves, data.plan.rows.rare_count // _RARE_ROWS_PER_LEAF))


def _small(leaves: int) -> int:
    """Return how many leaves small trees get, given those of the usual ones."""
    return min(leaves, max(4, leaves // 8))


def _discriminant(data: FoldData) -> ModelFamily | None:
    """Return linear discriminant analysis, for many classes or a wide table with three or more."""
    units = data.supervised.units
    if not data.plan.rows.discrete:
        return None
    if units > MANY_CLASSES:
        return ModelFamily("discriminant", Discriminant, 0.02, {"shrinkage": 0.01})
    levels = sum(len(column.vocabulary) for column in data.schema.features("categorical"))
    if units > 1 and is_wide(data.source) and levels <= _MOST_DISCRIMINANT_LEVELS:
        space = {"shrinkage": Range(0.01, 10.0)}
        return ModelFamily("discriminant", Discriminant, 0.02, {"shrinkage": 0.5}, space=space)
    return None


def _linear(data: FoldData) -> ModelFamily | None:
    sparse = _has_high_cardinality(data)
    settings = {"generated": sparse and not _has_text(data)}
    share = 0.1 if sparse else 0.02
    family = ModelFamily("linear", Ridge, share, settings, time_priority=0.5, monotone=True)
    if settings["generated"]:  # Its matrices of crosses are slow to build, and that cannot pause.
        cells = len(data.plan.rows) * len(data.schema.features())
        family = replace(
            family, least_seconds=family.least_seconds + cells / _CROSSED_CELLS_PER_SECOND
        )
    return None if data.low_memory else family


def _forest(data: FoldData) -> ModelFamily | None:
    settings = {"columns": data.supervised.learner_hints.forest_columns, "leaf_rows": 1}
    family = ModelFamily(
        "forest",
        ExtraTrees,
        share=0.03,
        settings=settings | {"generated": _has_high_cardinality(data)},
        initial_configs=({}, {"generated": True, "columns": 0.2}, {"columns": 0.8, "leaf_rows": 3}),
        time_priority=0.4,
    )
    return family if _can_average(data) else None


def _can_average(data: FoldData) -> bool:
    """Tell whether the labels suit the learners that average them: forests and kernels."""
    head = data.supervised
    return head.learner_hints.has_mean_targets and head.units <= MANY_CLASSES


def _kernel(data: FoldData) -> ModelFamily | None:
    settings = {"penalty": 0.03, "bandwidth": 1.0, "smooth": False, "power": 0.8, "full": False}
    family = ModelFamily(
        "kernel",
        Kernel,
        share=0.15,
        settings=settings,
        initial_configs=(
            {},
            {"full": True, "power": 0.5, "smooth": True, "bandwidth": 0.4, "penalty": 0.2},
        ),
        space={
            "penalty": Range(0.002, 3.0),
            "bandwidth": Range(0.1, 3.0),
            "power": Range(0.2, 1.3),
            "smooth": _EITHER,
            "full": _EITHER,
        },
        time_priority=0.35,
        # It has nothing to show until every fold is fitted.
        least_seconds=0.3 + len(data.plan.training) * len(data.folds) / _KERNEL_ROWS_PER_SECOND,
    )
    if data.plan.rows.discrete:
        family = replace(
            family,
            settings=settings | {"hinge": False},
            initial_configs=(*family.initial_configs, {"hinge": True, "penalty": 0.01}),
            space={**family.space, "hinge": _EITHER},
        )
    fits = len(data.plan.training) <= _MOST_KERNEL_ROWS and _can_average(data)
    return family if fits and not data.low_memory and not _has_high_cardinality(data) else None


def _realmlp(data: FoldData) -> ModelFamily:
    def learner(settings: Settings, generated: bool) -> Learner:
        from models.learners.realmlp import RealMlpLearner  # The other families need no TensorFlow.

        return RealMlpLearner(settings, generated)

    def streaming(settings: Settings, _: bool) -> Learner:
        from models.learners.all_rows.realmlp import StreamedRealMlp

        # Features are generated only for high cardinality. Otherwise embeddings tell more, and
        # cost less.
        return StreamedRealMlp(settings, sparse)

    head, sparse = data.supervised, _has_high_cardinality(data)
    rate = head.learner_hints.realmlp_rate
    width = 128 if len(data.plan.training) < 10_000 else 192
    if head.units > 8:
        width = 256
    settings = {"rate": rate, "dropout": 0.15, "decay": 0.02, "frequency": 20.0, "epochs": 256}
    space: dict[str, Any] = {
        "rate": Range(rate / 4, rate * 2),
        "dropout": Range(0.02, 0.5),
        "decay": Range(0.002, 0.2),
        "frequency": Range(0.2, 30.0),
        "epochs": Range(16, 512),
    }
    return ModelFamily(
        "RealMLP",
        learner,
        share=0.06,
        settings=settings | {"width": width, "generated": sparse},
        initial_configs=(
            {},
            {"frequency": 1.0, "dropout": 0.3, "epochs": 64},
            {"generated": True, "dropout": 0.3, "decay": 0.05, "epochs": 32},
        ),
        space=space if sparse else space | {"generated": _EITHER},
        in_one_slice=_best_cycle,
        time_priority=1.5,
        least_seconds=4,  # It compiles first.
        searches=("auto", "realmlp"),
        streaming=streaming,
        always_trains_on_all_rows=True,
        parts="together",
        worker_bytes=_TENSORFLOW_BYTES,
    )


# By family, the settings of the one candidate that sees all of a wide table's columns.
_WITH_ALL_COLUMNS = {"boosted trees": _trees(4, 0.2, max_bin=15), "linear": {"penalty": 100.0}}

# Cheap ones first.
PORTFOLIO: list[Callable[[FoldData], ModelFamily | None]] = [
    _discriminant,
    _boosted,
    _linear,
    _forest,
    _ranking,
    _randomised,
    _kernel,
    _realmlp,
]
