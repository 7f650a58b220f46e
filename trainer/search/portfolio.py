"""The candidates: an opening round of each line, then variants of the lines that pay."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from models.members import forest
from models.members.matrices import Coded
from models.members.problem import Problem, Recipe

_KINDS = {"boostedtrees": ("boosting",), "realmlp": ("realmlp",)}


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


def lines(name: str, problem: Problem) -> list[Line]:
    """Cheap ones first."""
    regression, text = problem.head.task == "regression", bool(problem.rows.values.texts)
    coded = problem.shared(Coded).many
    boosted = {
        "learning_rate": 0.04,
        "num_leaves": 32,
        "bagging_fraction": 0.75,
        "feature_fraction": 0.7,
    }
    randomised = boosted | {"extra_trees": True, "feature_fraction": 0.4, "bagging_fraction": 1.0}
    shallow = boosted | {"learning_rate": 0.08, "num_leaves": 5, "feature_fraction": 0.5}
    network = {"rate": 0.2 if regression else 0.04, "dropout": 0.15, "decay": 0.02}
    network |= {"frequency": 0.1, "width": 256, "epochs": 256}
    every = [
        Line(
            Recipe("boosted trees", "boosting", boosted, generated=text),
            0.08,
            (
                {"generated": True, "feature_fraction": 0.3, "num_leaves": 16, "lambda_l2": 5},
                {
                    "learning_rate": 0.02,
                    "num_leaves": 64,
                    "min_data_in_leaf": 5,
                    "feature_fraction": 0.5,
                },
                {"learning_rate": 0.02, "num_leaves": 16, "max_bin": 1023, "feature_fraction": 0.4},
            ),
        ),
        Line(Recipe("linear", "ridge", generated=coded), 0.2 if text or coded else 0.03, ()),
        Line(
            Recipe("shallow trees", "boosting", shallow, generated=text),
            0.05,
            (
                {"num_leaves": 3, "max_bin": 1023, "learning_rate": 0.1},
                {
                    "num_leaves": 8,
                    "learning_rate": 0.04,
                    "feature_fraction": 0.3,
                    "generated": True,
                },
                {"num_leaves": 4, "extra_trees": True, "min_data_in_leaf": 5},
            ),
        ),
        Line(
            Recipe(
                "forest",
                "forest",
                {"columns": 0.7 if regression else 0.4, "leaf_rows": 1},
                text or coded,
            ),
            0.06,
            ({"generated": True, "columns": 0.2}, {"columns": 0.8, "leaf_rows": 3}),
        ),
        Line(
            Recipe("random boosted trees", "boosting", randomised, generated=True),
            0.22,
            (
                {
                    "num_leaves": 16,
                    "learning_rate": 0.03,
                    "min_data_in_leaf": 5,
                    "feature_fraction": 0.25,
                },
                {"num_leaves": 64, "min_data_in_leaf": 3, "feature_fraction": 0.6},
                {"generated": False, "feature_fraction": 0.8, "min_data_in_leaf": 5},
            ),
        ),
        Line(
            Recipe("RealMLP", "realmlp", network, generated=text or coded),
            1.0,
            (
                {"frequency": 1.0, "dropout": 0.3, "epochs": 64},
                {"rate": network["rate"] / 2, "frequency": 0.05, "dropout": 0.05},
                {"generated": True, "dropout": 0.3, "decay": 0.05, "epochs": 32},
            ),
        ),
    ]
    suited = [line for line in every if line.recipe.kind != "forest" or forest.suits(problem)]
    return [line for line in suited if name == "auto" or line.recipe.kind in _KINDS[name]]


def may_take_logarithm(problem: Problem) -> bool:
    """Whether the target is positive and skewed."""
    labels = problem.rows.labels[problem.fitting]
    if problem.head.task != "regression" or labels.min() <= 0 or not labels.std():
        return False
    return bool(np.mean(((labels - labels.mean()) / labels.std()) ** 3) > 1)
