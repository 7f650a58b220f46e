"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), grown deep by scikit-learn."""

import time
from collections.abc import Sequence

import numpy as np
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from input_pipeline.nodes import Node
from input_pipeline.ops import ARRAYS
from input_pipeline.ops.trees import Trees
from models.heads.base import Supervised
from models.learners.contract import FamilyLearner, Progress, TimeBudget
from models.learners.fold_data import FoldData, in_parallel
from models.learners.matrices import matrices_for
from models.nodes.trees import VOTE_FLOOR, Forest, centred_float32
from utils.arrays import Array, Arrays

_TREES = 360  # Over all folds.
# These bound a forest's size and time: a tree's depth, a tree's rows, and all the trees' nodes.
_DEEPEST, _MOST_ROWS, _MOST_NODES = 28, 50_000, 1_000_000
_MOST_LEAVES = 8000  # Larger tables get larger leaves, so that more trees fit.
_ROWS_FOR_MEDIANS = 5000
_TREES_PER_WAVE = 4  # About so many grow side by side, between two looks at the clock.
_MICROSECONDS_PER_LEVEL = 0.003  # To serve one row. Most rows end well above the deepest level.
_GROWERS = {"entropy": ExtraTreeClassifier, "squared_error": ExtraTreeRegressor}


class ExtraTrees(FamilyLearner):
    """A forest of extremely randomised trees.

    The settings are the share of `columns` that a split may choose from, the fewest `leaf_rows`,
    and perhaps a fixed number of `trees`.
    """

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_ExtraTrees":
        return _ExtraTrees(self, data, head, seed)


class _ExtraTrees:
    """A growing forest, whose trees take turns at the folds. Missing values become medians.

    `head` stands for the task. It gives the trees' targets, and the number of output `units`.
    """

    def __init__(self, learner: ExtraTrees, data: FoldData, head: Supervised, seed: int) -> None:
        self._settings, self._data, self._head, self._seed = learner.settings, data, head, seed
        self._matrices = matrices = matrices_for(data, generated=learner.generated)
        self._targets = head.targets(data.labels)
        sample = matrices.sample(data, _ROWS_FOR_MEDIANS)
        self._medians = np.nanmedian(np.where(np.isnan(sample).all(axis=0), 0, sample), axis=0)
        self._by_fold = in_parallel(
            lambda n: centred_float32(
                ARRAYS, matrices.of_fold(n), self._medians[matrices.columns(n)]
            ),
            range(len(data.folds)),
        )
        # The sums of each fold's trees' predictions for its validation rows.
        self._sums = [np.zeros((len(x.validation), head.units), np.float32) for x in data.folds]
        self._trees: list[Arrays] = []
        self._nodes = self._depth = 0

    def advance(self, budget: TimeBudget) -> Progress:
        """Grow trees in waves, as many for each fold, until the forest is full or time is up."""
        folds, trees = len(self._by_fold), self._trees
        wave = folds * max(1, _TREES_PER_WAVE // folds)
        wave_seconds = 0.0
        while self._may_grow and (budget.left > wave_seconds or not trees):
            began = time.monotonic()
            for tree, means, depth in in_parallel(self._grow, range(len(trees), len(trees) + wave)):
                self._sums[len(trees) % folds] += means
                trees.append(tree)
                self._nodes += len(tree["value"])
                self._depth = max(self._depth, depth)
            wave_seconds = time.monotonic() - began
        means = np.concatenate(self._sums) * (folds / len(trees))
        return Progress(
            self._head.outputs_from_means(ARRAYS, means, VOTE_FLOOR),
            {"trees": len(trees)},
            self._microseconds,
            paused=self._may_grow,
            gain=0.5 / len(trees),
        )

    def model(self) -> Node:
        return Forest(self._matrices.node, self._medians, mean_of_trees(self._trees), self._head)

    @property
    def _microseconds(self) -> float:
        """The estimated time to serve one row, at a fixed cost for each level of each tree."""
        return _MICROSECONDS_PER_LEVEL * len(self._trees) * self._depth

    @property
    def _may_grow(self) -> bool:
        """Whether the forest lacks trees, and is still small and quick enough for more."""
        fits = self._nodes < _MOST_NODES and self._microseconds < self._data.most_microseconds
        return fits and len(self._trees) < self._settings.get("trees", _TREES)

    def _grow(self, number: int) -> tuple[Arrays, Array, int]:
        """Grow a tree. Return its arrays, its predictions for its validation rows, its depth."""
        data, head = self._data, self._head
        fold_number = number % len(data.folds)
        fold, matrix = data.folds[fold_number], self._by_fold[fold_number]
        count = min(_MOST_ROWS, len(data.folds[0].train))
        random = np.random.default_rng([data.seed, self._seed, number])
        rows = random.permutation(data.training_rows(fold))[:count]
        criterion = head.learner_hints.forest_criterion
        grower = _GROWERS[criterion](
            criterion=criterion,
            max_features=self._settings["columns"],
            min_samples_leaf=max(self._settings["leaf_rows"], count // _MOST_LEAVES),
            max_depth=_DEEPEST,
            random_state=random.integers(2**31),
        )
        grower.fit(matrix[rows], self._targets[rows], data.loss_weights[rows], check_input=False)
        tree = grower.tree_
        # Two classes share one unit, which is the second's.
        value = np.zeros((tree.node_count, max(2, head.units)), np.float32)
        value[:, getattr(grower, "classes_", [-1])] = tree.value[:, 0]
        columns = self._matrices.columns(fold_number)
        arrays = {
            "feature": columns[np.maximum(tree.feature, 0)].astype(np.int32),
            "threshold": tree.threshold.copy(),
            "children": np.c_[tree.children_left, tree.children_right].astype(np.int32),
            "value": value[:, -head.units :].copy(),
        }
        return arrays, arrays["value"][tree.apply(matrix[fold.validation])], tree.max_depth


def mean_of_trees(trees: Sequence[Arrays]) -> Trees:
    """Join scikit-learn's trees into `Trees` that predict their mean.

    Each tree comes as arrays: `feature` and `threshold` as `[nodes]`, `value` as `[nodes, width]`,
    and `children` as `[nodes, 2]`, which is negative for a leaf.
    """
    sizes = [len(tree["value"]) for tree in trees]
    firsts = np.cumsum(sizes) - sizes
    joined = {name: np.concatenate([tree[name] for tree in trees]) for name in trees[0]}
    split = joined["children"][:, 0] >= 0
    # The nodes are numbered anew: all splits first, then all leaves.
    numbers = np.where(split, np.cumsum(split), split.sum() + np.cumsum(~split)).astype("i4") - 1
    # Rounding thresholds down to float32 sends every float32 value the same way as before.
    exact = joined["threshold"][split]
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    # Leaves with equal values share them. A random projection finds those quickly.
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
