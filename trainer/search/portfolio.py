"""The candidates: an opening round of each line, then variants of the lines that pay."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from models.members.matrices import Coded
from models.members.problem import Problem, Recipe

_KINDS = {
    "auto": {"boosting", "ridge", "forest", "realmlp"},
    "boostedtrees": {"boosting"},
    "realmlp": {"realmlp"},
}
_MOST_FOREST_CLASSES = 50


@dataclass(frozen=True)
class Line:
    """`share` is the most of the time left that its first candidate may take.

    Each later candidate takes the next of `variants` on top of the recipe, and a new seed.
    """

    recipe: Recipe
    share: float
    variants: tuple[dict[str, Any], ...]

    def variant(self, number: int) -> Recipe:
        changes = dict(self.variants[(number - 1) % len(self.variants)])
        return replace(
            self.recipe,
            generated=changes.pop("generated", self.recipe.generated),
            settings=self.recipe.settings | changes,
            seed=number,
        )

    def plain(self) -> "Line":
        variants = tuple(changes | {"generated": False} for changes in self.variants)
        return Line(replace(self.recipe, generated=False), self.share, variants)


def lines(name: str, problem: Problem) -> list[Line]:
    """Cheap ones first."""
    # Plain columns say little of a text, or of codes with many values.
    text = bool(problem.rows.values.texts)
    opaque = text or (not problem.lean and problem.shared(Coded).many)
    every = [
        _boosted(text),
        Line(Recipe("linear", "ridge", generated=opaque and not text), 0.1 if opaque else 0.03, ()),
        _forest(problem, opaque),
        _shallow(text),
        _randomised(),
        _network(problem, opaque),
    ]
    kinds = _KINDS[name] - ({"forest"} if problem.head.units > _MOST_FOREST_CLASSES else set())
    if problem.lean:
        return [line.plain() for line in every if line.recipe.kind in kinds - {"ridge"}]
    return [line for line in every if line.recipe.kind in kinds]


def _trees(rate: float, leaves: int, columns: float, **more: Any) -> dict[str, Any]:
    return {"learning_rate": rate, "num_leaves": leaves, "feature_fraction": columns, **more}


def _boosted(generated: bool) -> Line:
    settings = _trees(0.05, 32, 0.7, bagging_fraction=0.75)
    variants = (
        _trees(0.07, 16, 0.3, lambda_l2=5, generated=True),
        _trees(0.05, 64, 0.5, min_data_in_leaf=5),
        _trees(0.05, 16, 0.4, max_bin=1023),
    )
    return Line(Recipe("boosted trees", "boosting", settings, generated), 0.08, variants)


def _shallow(generated: bool) -> Line:
    settings = _trees(0.1, 4, 0.5, bagging_fraction=0.75)
    variants = (
        _trees(0.1, 3, 0.5, max_bin=1023),
        _trees(0.06, 8, 0.3, generated=True),
        _trees(0.08, 4, 0.5, extra_trees=True, min_data_in_leaf=5),
    )
    return Line(Recipe("shallow trees", "boosting", settings, generated), 0.05, variants)


def _randomised() -> Line:
    settings = _trees(0.06, 32, 0.4, extra_trees=True)
    variants = (
        _trees(0.06, 16, 0.25, min_data_in_leaf=5),
        _trees(0.06, 64, 0.6, min_data_in_leaf=3),
        _trees(0.06, 32, 0.8, min_data_in_leaf=5, generated=False),
    )
    return Line(Recipe("random boosted trees", "boosting", settings, generated=True), 0.2, variants)


def _forest(problem: Problem, generated: bool) -> Line:
    settings = {"columns": 0.7 if problem.head.task == "regression" else 0.4, "leaf_rows": 1}
    variants = ({"generated": True, "columns": 0.2}, {"columns": 0.8, "leaf_rows": 3})
    return Line(Recipe("forest", "forest", settings, generated), 0.05, variants)


def _network(problem: Problem, generated: bool) -> Line:
    rate = 0.2 if problem.head.task == "regression" else 0.04
    width = 256 if problem.head.units > 8 else 128 if len(problem.rows) < 10_000 else 192
    settings = {"rate": rate, "dropout": 0.15, "decay": 0.02, "frequency": 20, "width": width}
    variants = (
        {"frequency": 1, "dropout": 0.3, "epochs": 32},
        {"rate": rate / 2, "frequency": 5, "dropout": 0.05, "epochs": 128},
        {"generated": True, "dropout": 0.3, "decay": 0.05, "epochs": 16},
    )
    return Line(Recipe("RealMLP", "realmlp", settings | {"epochs": 256}, generated), 0.8, variants)


def may_take_logarithm(problem: Problem) -> bool:
    """Whether the target is positive, and either skewed or scored by its logarithm."""
    labels = problem.rows.labels[problem.fitting]
    if problem.head.task != "regression" or labels.min() <= 0 or not labels.std():
        return False
    return problem.metric == "rmsle" or bool(
        np.mean(((labels - labels.mean()) / labels.std()) ** 3) > 1
    )
