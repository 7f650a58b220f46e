"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), grown deep by scikit-learn."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.ops.trees import Trees
from models.heads.base import Supervised
from models.learners.contract import Progress, Settings, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.matrices import matrices_for
from models.nodes.trees import VOTE_FLOOR, Forest, centred_float32
from utils.arrays import Array, Arrays

_TREES = 360  # Over all folds.
_DEEPEST = 28
_MOST_ROWS = 50_000
_MOST_NODES = 1_000_000
_ROWS_A_LEAF_ROW = 8000  # Larger tables get larger leaves, so that more trees fit.
_GROWERS = {"entropy": ExtraTreeClassifier, "squared_error": ExtraTreeRegressor}


@dataclass(frozen=True)
class ExtraTrees:
    """`settings` are the share of `columns` for a split, the `leaf_rows`, and perhaps `trees`."""

    settings: Settings
    generated: bool = False

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_ExtraTrees":
        return _ExtraTrees(self, data, head, seed)


class _ExtraTrees:
    def __init__(self, learner: ExtraTrees, data: FoldData, head: Supervised, seed: int) -> None:
        self._settings, self._data, self._head, self._seed = learner.settings, data, head, seed
        self._matrices = matrices = matrices_for(data, generated=learner.generated)
        sample, self._targets = matrices.sample(data, 5000), head.targets(data.labels)
        self._medians = np.nanmedian(np.where(np.isnan(sample).all(axis=0), 0, sample), axis=0)
        self._by_fold = in_parallel(
            lambda n: centred_float32(
                ARRAYS, matrices.of_fold(n), self._medians[matrices.columns(n)]
            ),
            range(len(data.folds)),
        )
        self._sums = [np.zeros((len(x.validation), head.units), np.float32) for x in data.folds]
        self._trees, self._nodes, self._depth = list[Arrays](), 0, 0

    def advance(self, budget: TimeBudget) -> Progress:
        folds, trees, took = len(self._by_fold), self._trees, 0.0
        most, wave = self._settings.get("trees", _TREES), folds * max(1, 4 // folds)
        while self._wants(most) and (budget.left > took or not trees):
            began = time.monotonic()
            for tree, means, depth in in_parallel(self._grow, range(len(trees), len(trees) + wave)):
                self._sums[len(trees) % folds] += means
                trees.append(tree)
                self._nodes, self._depth = self._nodes + len(tree["value"]), max(self._depth, depth)
            took = time.monotonic() - began
        means = np.concatenate(self._sums) * (folds / len(trees))
        return Progress(
            self._head.outputs_from_means(ARRAYS, means, VOTE_FLOOR),
            {"trees": len(trees)},
            self._microseconds,
            paused=self._wants(most),
            gain=0.5 / len(trees),
        )

    def model(self) -> Node:
        return Forest(self._matrices.node, self._medians, mean_of_trees(self._trees), self._head)

    @property
    def _microseconds(self) -> float:
        return 0.01 * len(self._trees) * self._depth

    def _wants(self, trees: int) -> bool:
        fits = self._nodes < _MOST_NODES and self._microseconds < self._data.most_microseconds
        return fits and len(self._trees) < trees

    def _grow(self, number: int) -> tuple[Arrays, Array, int]:
        """One more tree, its means for its fold's validation rows, and its depth."""
        data, head, own = self._data, self._head, number % len(self._by_fold)
        fold, matrix, count = (
            data.folds[own],
            self._by_fold[own],
            min(_MOST_ROWS, len(data.folds[0].train)),
        )
        random = np.random.default_rng([data.seed, self._seed, number])
        rows, criterion = (
            random.permutation(data.drawn(fold))[:count],
            head.learner_hints.forest_criterion,
        )
        grower = _GROWERS[criterion](
            criterion=criterion,
            max_features=self._settings["columns"],
            min_samples_leaf=max(self._settings["leaf_rows"], count // _ROWS_A_LEAF_ROW),
            max_depth=_DEEPEST,
            random_state=random.integers(2**31),
        )
        grower.fit(matrix[rows], self._targets[rows], data.loss_weights[rows], check_input=False)
        tree = grower.tree_
        # Two classes share one unit, which is the second's.
        value = np.zeros((tree.node_count, max(2, head.units)), np.float32)
        value[:, getattr(grower, "classes_", [-1])] = tree.value[:, 0]
        arrays = {
            "feature": self._matrices.columns(own)[np.maximum(tree.feature, 0)].astype(np.int32),
            "threshold": tree.threshold.copy(),
            "children": np.c_[tree.children_left, tree.children_right].astype(np.int32),
            "value": value[:, -head.units :].copy(),
        }
        return arrays, arrays["value"][tree.apply(matrix[fold.validation])], tree.max_depth


def mean_of_trees(trees: Sequence[Arrays]) -> Trees:
    """From the arrays of scikit-learn's trees, with `value` as `[nodes, width]`."""
    sizes = [len(tree["value"]) for tree in trees]
    firsts = np.cumsum(sizes) - sizes
    joined = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    split = joined["children"][:, 0] >= 0
    numbers = np.where(split, np.cumsum(split), split.sum() + np.cumsum(~split)).astype("i4") - 1
    exact = joined["threshold"][split]
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    values = joined["value"][~split].astype(np.float32)
    keys = values @ np.random.default_rng(0).random(values.shape[1])
    _, distinct, leaf_value = np.unique(keys, return_index=True, return_inverse=True)
    return Trees(
        roots=numbers[firsts],
        children=numbers[(joined["children"] + np.repeat(firsts, sizes)[:, None])[split].T],
        feature=joined["feature"][split].astype(np.int32),
        threshold=threshold,
        missing_left=np.zeros(len(exact), bool),
        category_set=np.zeros(len(exact), np.int8),
        category_sets=np.zeros((1, 0), bool),
        leaf_value=leaf_value.astype(np.int32),
        values=values[distinct] / len(trees),
    )
