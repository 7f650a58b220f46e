"""RealMLP's first weights, and its training steps for all folds, many in one compiled call."""

import numpy as np

from models.backends.tensorflow.ops import GraphOps
from models.learners.contract import Settings
from models.learners.fold_data import FoldData
from models.learners.matrices import Matrices
from models.nodes.realmlp import LAYERS, MOST_PERIODIC_INPUTS, RealMlpLayers, Weights
from models.nodes.scaler import MOST_ONE_HOT, Scaler
from utils.arrays import Array, Arrays
from utils.tensorflow import tf

State = tuple[Weights, Weights, Weights]  # The weights, and Adam's two moments.

STEPS_A_CALL = 32

_WAVES, _WAVE_OUTPUTS, _EMBEDDING = 16, 3, 8
_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.95
_RATE_FACTORS = {"scale": 6.0, "matrix": 1.0, "embedding": 1.0}  # The others take 0.1.
_UNDECAYED = ("bias", "phase", "mix_bias")


def initial_weights(
    layers: RealMlpLayers,
    scaler: Scaler,
    columns: Array,
    settings: Settings,
    units: int,
    random: np.random.Generator,
) -> Arrays:
    """Weights that give each layer unit variance on these inputs, with its kinks among them."""
    (folds, width, rows), weights, ops = columns.shape, Arrays(), GraphOps()
    if waved := min(width - (scaler.width - len(scaler.medians)), MOST_PERIODIC_INPUTS):
        # The paper draws all frequencies at 0.1. A range of them also finds fine detail.
        spreads = np.geomspace(0.1, settings["frequency"], _WAVES)
        mix = random.uniform(-0.25, 0.25, (folds, waved, _WAVE_OUTPUTS, _WAVES))
        weights["frequency"] = random.normal(0, spreads[:, None], (folds, waved, _WAVES, 1))
        weights["phase"] = random.uniform(-0.5, 0.5, (folds, waved, _WAVES, 1))
        weights["mix"] = mix / (1 + spreads**2)
        weights["mix_bias"] = random.uniform(-0.25, 0.25, (folds, waved, _WAVE_OUTPUTS, 1))
    if levels := sum(scaler.sizes[i] for i in scaler.embedded):
        weights["embedding"] = random.normal(0, 0.3, (folds * levels, _EMBEDDING))
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    hidden = layers.first_inputs(ops, weights, tf.constant(columns)).numpy()
    weights["scale"] = np.ones((folds, 1, hidden.shape[1]), np.float32)
    for layer, size in enumerate([settings["width"]] * (LAYERS - 1) + [units]):
        matrix = random.standard_normal((folds, size, hidden.shape[1]), np.float32)
        sums = matrix @ hidden * hidden.shape[1] ** -0.5
        spread = sums.std(axis=2, keepdims=True) + 1e-2
        some = np.take_along_axis(sums / spread, random.integers(rows, size=(folds, size, 5)), 2)
        shares = random.dirichlet(np.ones(5), (folds, size))
        bias = -(some * shares).sum(axis=2, keepdims=True).astype(np.float32)
        weights |= {f"matrix {layer}": matrix / spread, f"bias {layer}": bias}
        if layer < LAYERS - 1:
            weights[f"share {layer}"] = np.ones_like(bias)
            hidden = layers.activated(ops, tf.constant(sums / spread + bias), 1.0).numpy()
    return weights


def folded(weights: Weights) -> Weights:
    """The weights with the inputs' scale and each layer's 1 / sqrt(fan in) inside its matrix."""
    weights = {
        name: array * array.shape[2] ** -0.5 if name.startswith("matrix") else array
        for name, array in weights.items()
    }
    weights["matrix 0"] = weights["matrix 0"] * weights.pop("scale")
    return weights


class Steps:
    """One instance serves a whole search, so that candidates of one shape compile once."""

    def __init__(self, data: FoldData) -> None:
        self._head, sizes = data.supervised, data.shared(Matrices).sizes
        embedded = sum(size > MOST_ONE_HOT for size in sizes)
        self.layers = RealMlpLayers(
            len(data.folds), self._head.learner_hints.realmlp_activation, embedded
        )
        self._run = tf.function(self._steps, jit_compile=True, autograph=False)

    def start(self, weights: Arrays) -> State:
        zeros = {name: tf.zeros(array.shape) for name, array in weights.items()}
        return {name: tf.constant(array) for name, array in weights.items()}, zeros, zeros

    def __call__(
        self,
        state: State,
        data: tuple[tf.Tensor, ...],
        rows: Array,
        steps: Array,
        schedules: Array,
        seed: int,
    ) -> State:
        """The state after these `steps`.

        `data` is the inputs, the targets and the weights. The inputs have a set of rows for each
        fold, or one for all. `rows` is `[STEPS_A_CALL, folds, batch]`. `schedules` has each step's
        rate, dropout and weight decay.
        """
        unbiasing = np.sqrt(1 - _SECOND_DECAY ** (steps + 1.0)) / (
            1 - _FIRST_DECAY ** (steps + 1.0)
        )
        table = np.zeros((STEPS_A_CALL, 4), np.float32)
        table[: len(steps)] = np.c_[schedules.T, unbiasing]
        salts = np.random.default_rng([seed, steps[0]]).integers(2**30, size=(STEPS_A_CALL, 3))
        return self._run(state, data, rows, table, salts.astype("i4"), np.array(len(steps), "i4"))

    def _steps(
        self,
        state: State,
        data: tuple[tf.Tensor, ...],
        rows: tf.Tensor,
        table: tf.Tensor,
        salts: tf.Tensor,
        count: tf.Tensor,
    ) -> State:
        def step(index: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
            ops, own = GraphOps(), data[0].shape[0] > 1
            inputs = tf.gather(data[0] if own else data[0][0], rows[index], batch_dims=int(own))
            targets, row_weights = (tf.gather(part, rows[index]) for part in data[1:])
            rate, dropout, decay, unbiasing = tf.unstack(table[index])
            weights, firsts, seconds = (dict(part) for part in state)
            with tf.GradientTape() as tape:
                tape.watch(weights)
                outputs = self.layers(
                    ops,
                    folded(weights),
                    tf.transpose(inputs, [0, 2, 1]),
                    lambda x, layer: _dropped(x, dropout, salts[index, layer]),
                )
                losses = self._head.loss(ops, outputs, targets)
                loss = tf.reduce_sum(tf.reduce_mean(losses * row_weights, 1))
            for name, gradient in tape.gradient(loss, weights).items():
                gradient, kind = tf.convert_to_tensor(gradient), name.split()[0]
                firsts[name] += (1 - _FIRST_DECAY) * (gradient - firsts[name])
                seconds[name] += (1 - _SECOND_DECAY) * (gradient * gradient - seconds[name])
                own_rate = rate * _RATE_FACTORS.get(kind, 0.1)
                kept = 1.0 if kind in _UNDECAYED else 1 - own_rate * decay
                move = firsts[name] * tf.math.rsqrt(seconds[name] + 1e-16)
                weights[name] = weights[name] * kept - own_rate * unbiasing * move
            return index + 1, (weights, firsts, seconds)

        return tf.while_loop(lambda index, _: index < count, step, (0, state))[1]


def _dropped(hidden: tf.Tensor, share: tf.Tensor, salt: tf.Tensor) -> tf.Tensor:
    """Dropout by an integer hash of each place, which costs far less than a random generator."""
    mixed = (tf.reshape(tf.range(hidden.shape.num_elements()), hidden.shape) + salt) * -1640531535
    mixed = tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, 15)) * -2048144789
    least = tf.cast((2 * share - 1) * 2.0**31, tf.int32)
    return tf.where(mixed >= least, hidden * (1 / (1 - share)), 0.0)
