"""RealMLP's first weights, and its training steps for all folds, many in one compiled call.

Each cross-validation fold has its own network. A weight's name is its kind, and then any layer's
index, as in "matrix 0". "frequency", "phase", "mix" and "mix_bias" make the numbers' periodic
embeddings. "scale" multiplies each input of the first layer, and "share" is how much of its
activation function a unit applies.
"""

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

STEPS_PER_CALL = 32

# A number's periodic embedding mixes so many waves into so many outputs.
_WAVES, _WAVE_OUTPUTS = 16, 3
_EMBEDDING = 8  # The width of a large category's embedding.
_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.95  # Of Adam's two moments.
# What the learning rate is multiplied by, for each kind of weight.
_RATE_FACTORS = {"scale": 6.0, "matrix": 1.0, "embedding": 1.0}
_OTHER_RATE_FACTOR = 0.1
_BIAS_ROWS = 5  # A unit's first bias makes its sum 0 at a random mix of so many rows.
_UNDECAYED = ("bias", "phase", "mix_bias")


def initial_weights(
    layers: RealMlpLayers,
    scaler: Scaler,
    columns: Array,
    settings: Settings,
    units: int,
    random: np.random.Generator,
) -> Arrays:
    """Return first weights that suit `columns`, a `[folds, width, rows]` sample of scaled inputs.

    Each layer's sums get unit variance on the sample, and cross 0, where the activation bends,
    among the sample's rows. `units` is the number of the network's outputs.
    """
    folds, width, rows = columns.shape
    weights, ops = Arrays(), GraphOps()
    # The numeric inputs are all but the scaler's indicators and ids.
    numbers = width - (scaler.width - len(scaler.medians))
    if periodic := min(numbers, MOST_PERIODIC_INPUTS):
        # The RealMLP paper draws all frequencies with a standard deviation of 0.1. A range of
        # deviations also finds fine detail.
        spreads = np.geomspace(0.1, settings["frequency"], _WAVES)
        mix = random.uniform(-0.25, 0.25, (folds, periodic, _WAVE_OUTPUTS, _WAVES))
        weights["frequency"] = random.normal(0, spreads[:, None], (folds, periodic, _WAVES, 1))
        weights["phase"] = random.uniform(-0.5, 0.5, (folds, periodic, _WAVES, 1))
        weights["mix"] = mix / (1 + spreads**2)
        weights["mix_bias"] = random.uniform(-0.25, 0.25, (folds, periodic, _WAVE_OUTPUTS, 1))
    if levels := sum(scaler.sizes[i] for i in scaler.embedded):
        weights["embedding"] = random.normal(0, 0.3, (folds * levels, _EMBEDDING))
    weights = {name: array.astype(np.float32) for name, array in weights.items()}
    hidden = layers.first_inputs(ops, weights, tf.constant(columns)).numpy()
    weights["scale"] = np.ones((folds, 1, hidden.shape[1]), np.float32)
    for layer, size in enumerate([settings["width"]] * (LAYERS - 1) + [units]):
        matrix = random.standard_normal((folds, size, hidden.shape[1]), np.float32)
        sums = matrix @ hidden * hidden.shape[1] ** -0.5
        spread = sums.std(axis=2, keepdims=True) + 1e-2
        picks = random.integers(rows, size=(folds, size, _BIAS_ROWS))
        picked_sums = np.take_along_axis(sums / spread, picks, 2)
        shares = random.dirichlet(np.ones(_BIAS_ROWS), (folds, size))
        bias = -(picked_sums * shares).sum(axis=2, keepdims=True).astype(np.float32)
        weights |= {f"matrix {layer}": matrix / spread, f"bias {layer}": bias}
        if layer < LAYERS - 1:
            weights[f"share {layer}"] = np.ones_like(bias)
            hidden = layers.activated(ops, tf.constant(sums / spread + bias), 1.0).numpy()
    return weights


def folded(weights: Weights) -> Weights:
    """Return the weights with the inputs' scale and each 1 / sqrt(fan in) inside the matrices.

    This is the form that `RealMlpLayers` takes. The name has nothing to do with the folds.
    """
    weights = {
        name: array * array.shape[2] ** -0.5 if name.startswith("matrix") else array
        for name, array in weights.items()
    }
    weights["matrix 0"] = weights["matrix 0"] * weights.pop("scale")
    return weights


class RealMlpStepper:
    """Takes AdamW steps on the networks of all folds at once.

    One instance serves a whole search, so that candidates of one shape compile once.
    """

    def __init__(self, data: FoldData) -> None:
        self._head = data.supervised
        sizes = data.shared(Matrices).sizes
        embedded = sum(size > MOST_ONE_HOT for size in sizes)
        activation = self._head.learner_hints.realmlp_activation
        self.layers = RealMlpLayers(len(data.folds), activation, embedded)
        self._run = tf.function(self._steps, jit_compile=True, autograph=False)

    def start(self, weights: Arrays) -> State:
        """Return the state that training begins with: these weights, and moments of 0."""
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
        """Take up to `STEPS_PER_CALL` steps, and return the state after them.

        Args:
            data: The inputs, targets and weights. Inputs are `[folds or 1, rows, columns]`.
            rows: Each batch's positions in `data`, as `[STEPS_PER_CALL, folds, batch]`.
            steps: The numbers of the steps to take.
            schedules: The learning rate, dropout and weight decay, as `[3, steps]`.
            seed: With the first step's number, it decides which units drop out.
        """
        taken = steps + 1.0
        # Adam's bias correction.
        unbiasing = np.sqrt(1 - _SECOND_DECAY**taken) / (1 - _FIRST_DECAY**taken)
        table = np.zeros((STEPS_PER_CALL, 4), np.float32)
        table[: len(steps)] = np.c_[schedules.T, unbiasing]
        salts = np.random.default_rng([seed, steps[0]]).integers(2**30, size=(STEPS_PER_CALL, 3))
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
        """Take `count` steps. This is the compiled part of `__call__`.

        Each step has a row of `table`: its learning rate, dropout, weight decay and bias
        correction. Its row of `salts` has a random number for each hidden layer's dropout.
        """

        def step(index: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
            ops = GraphOps()
            if data[0].shape[0] > 1:
                inputs = tf.gather(data[0], rows[index], batch_dims=1)
            else:
                inputs = tf.gather(data[0][0], rows[index])
            targets, row_weights = (tf.gather(part, rows[index]) for part in data[1:])
            rate, dropout, decay, unbiasing = tf.unstack(table[index])
            weights, firsts, seconds = (dict(part) for part in state)
            with tf.GradientTape() as tape:
                tape.watch(weights)
                outputs = self.layers(
                    ops,
                    folded(weights),
                    tf.transpose(inputs, [0, 2, 1]),
                    lambda hidden, layer: _dropped(hidden, dropout, salts[index, layer]),
                )
                losses = self._head.loss(ops, outputs, targets)
                loss = tf.reduce_sum(tf.reduce_mean(losses * row_weights, 1))
            for name, gradient in tape.gradient(loss, weights).items():
                gradient, kind = tf.convert_to_tensor(gradient), name.split()[0]
                firsts[name] += (1 - _FIRST_DECAY) * (gradient - firsts[name])
                seconds[name] += (1 - _SECOND_DECAY) * (gradient * gradient - seconds[name])
                weight_rate = rate * _RATE_FACTORS.get(kind, _OTHER_RATE_FACTOR)
                kept = 1.0 if kind in _UNDECAYED else 1 - weight_rate * decay
                move = firsts[name] * tf.math.rsqrt(seconds[name] + 1e-16)
                weights[name] = weights[name] * kept - weight_rate * unbiasing * move
            return index + 1, (weights, firsts, seconds)

        return tf.while_loop(lambda index, _: index < count, step, (0, state))[1]


def _dropped(hidden: tf.Tensor, share: tf.Tensor, salt: tf.Tensor) -> tf.Tensor:
    """Apply dropout by an integer hash of each position, which is far cheaper than a generator.

    The multipliers are 0x9E3779B1 and 0x85EBCA6B, from xxHash and MurmurHash3, as int32. The hashes
    spread evenly over int32, and the units in the lowest `share` of that range are dropped.
    """
    mixed = (tf.reshape(tf.range(hidden.shape.num_elements()), hidden.shape) + salt) * -1640531535
    mixed = tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, 15)) * -2048144789
    least = tf.cast((2 * share - 1) * 2.0**31, tf.int32)
    return tf.where(mixed >= least, hidden * (1 / (1 - share)), 0.0)
