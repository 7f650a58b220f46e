"""The families that a search tries: each has an opening candidate, and variants of it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from models.learners.boosting import Boosting
from models.learners.contract import Learner, Settings
from models.learners.feature_choice import CodeColumns
from models.learners.fold_data import FoldData
from models.learners.forest import ExtraTrees
from models.learners.realmlp import RealMlpLearner
from models.learners.ridge import Ridge
from trainer.job.options import TrainOptions

_MOST_FOREST_UNITS = 50
_CANDIDATES_SHARE = 0.5
_TREES = ("auto", "boostedtrees")


@dataclass(frozen=True)
class Hyperparameters:
    """One candidate of the family `name`. `head` is its place among the head's variants."""

    name: str
    settings: Settings = field(default_factory=dict)
    generated: bool = False
    head: int = 0
    seed: int = 0


@dataclass(frozen=True)
class ModelFamily:
    """`learner` takes a candidate's settings, and whether it has generated features.

    `share` is the most of the time left that the first candidate may take. Each later one takes
    the next of `variants` on top of the `settings`, and a new seed. `searches` are the values of
    `--name` that try the family.
    """

    name: str
    learner: Callable[[Settings, bool], Learner]
    share: float
    settings: Settings = field(default_factory=dict)
    generated: bool = False
    variants: tuple[Settings, ...] = ()
    searches: tuple[str, ...] = ("auto",)

    def candidate(self, number: int) -> Hyperparameters:
        changes = dict(self.variants[(number - 1) % len(self.variants)]) if number else {}
        generated = changes.pop("generated", self.generated)
        return Hyperparameters(self.name, self.settings | changes, generated, seed=number)

    def plain(self) -> Self:
        variants = tuple(changes | {"generated": False} for changes in self.variants)
        return replace(self, generated=False, variants=variants)


def own_families(options: TrainOptions, data: FoldData) -> list[ModelFamily]:
    found = (make(data) for make in PORTFOLIO)
    chosen = [family for family in found if family and options.name in family.searches]
    return [family.plain() for family in chosen] if data.lean else chosen


def requested_families(options: TrainOptions) -> list[ModelFamily]:
    """Those of `--candidates`."""

    def family(name: str) -> ModelFamily:
        from trainer.fitting.loop.learner import NetworkLearner  # Only networks need Keras.

        share = _CANDIDATES_SHARE / len(options.candidates)
        return ModelFamily(name, lambda settings, _: NetworkLearner(name, options, settings), share)

    return [family(name) for name in options.candidates]


def _has_text(data: FoldData) -> bool:
    return bool(data.schema.features("text"))


def _is_opaque(data: FoldData) -> bool:
    """Whether plain columns say little: of a text, or of codes with many values."""
    return _has_text(data) or (not data.lean and data.shared(CodeColumns).many)


def _trees(rate: float, leaves: int, columns: float, **more: Any) -> Settings:
    return {"learning_rate": rate, "num_leaves": leaves, "feature_fraction": columns, **more}


def _boosted(data: FoldData) -> ModelFamily:
    settings = _trees(0.05, 32, 0.7, bagging_fraction=0.75)
    variants = (
        _trees(0.07, 16, 0.3, lambda_l2=5, generated=True),
        _trees(0.05, 64, 0.5, min_data_in_leaf=5),
        _trees(0.05, 16, 0.4, max_bin=1023),
    )
    return ModelFamily("boosted trees", Boosting, 0.08, settings, _has_text(data), variants, _TREES)


def _linear(data: FoldData) -> ModelFamily | None:
    opaque = _is_opaque(data)
    family = ModelFamily(
        "linear", Ridge, 0.1 if opaque else 0.03, {}, opaque and not _has_text(data)
    )
    return None if data.lean else family


def _forest(data: FoldData) -> ModelFamily | None:
    settings = {"columns": data.supervised.tuning.forest_columns, "leaf_rows": 1}
    variants = ({"generated": True, "columns": 0.2}, {"columns": 0.8, "leaf_rows": 3})
    family = ModelFamily("forest", ExtraTrees, 0.05, settings, _is_opaque(data), variants)
    return family if data.supervised.units <= _MOST_FOREST_UNITS else None


def _shallow(data: FoldData) -> ModelFamily:
    settings = _trees(0.1, 4, 0.5, bagging_fraction=0.75)
    variants = (
        _trees(0.1, 3, 0.5, max_bin=1023),
        _trees(0.06, 8, 0.3, generated=True),
        _trees(0.08, 4, 0.5, extra_trees=True, min_data_in_leaf=5),
    )
    return ModelFamily("shallow trees", Boosting, 0.05, settings, _has_text(data), variants, _TREES)


def _randomised(data: FoldData) -> ModelFamily:
    settings = _trees(0.06, 32, 0.4, extra_trees=True)
    variants = (
        _trees(0.06, 16, 0.25, min_data_in_leaf=5),
        _trees(0.06, 64, 0.6, min_data_in_leaf=3),
        _trees(0.06, 32, 0.8, min_data_in_leaf=5, generated=False),
    )
    return ModelFamily("random boosted trees", Boosting, 0.2, settings, True, variants, _TREES)


def _realmlp(data: FoldData) -> ModelFamily:
    head = data.supervised
    rate = head.tuning.realmlp_rate
    width = 256 if head.units > 8 else 128 if len(data.plan.training) < 10_000 else 192
    settings = {"rate": rate, "dropout": 0.15, "decay": 0.02, "frequency": 20, "width": width}
    variants = (
        {"frequency": 1, "dropout": 0.3, "epochs": 32},
        {"rate": rate / 2, "frequency": 5, "dropout": 0.05, "epochs": 128},
        {"generated": True, "dropout": 0.3, "decay": 0.05, "epochs": 16},
    )
    opening, searches = settings | {"epochs": 256}, ("auto", "realmlp")
    return ModelFamily(
        "RealMLP", RealMlpLearner, 0.8, opening, _is_opaque(data), variants, searches
    )


# Cheap ones first.
PORTFOLIO: list[Callable[[FoldData], ModelFamily | None]] = [
    _boosted,
    _linear,
    _forest,
    _shallow,
    _randomised,
    _realmlp,
]
