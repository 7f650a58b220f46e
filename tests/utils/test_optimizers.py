"""Each optimizer's first two steps from a weight of 1, at rate 0.1, with gradients 3 then 4.

The roots of the summed squares are then 3 and 5.
"""

import numpy as np
import pytest

from utils.optimizers import _OPTIMIZERS, Optimizer, default_rate
from utils.tensorflow import keras, tf

# Adam's corrected means after two steps: (0.9 * 3 + 4) / 1.9 and (0.999 * 9 + 16) / 1.999.
ADAM = 0.1 * (6.7 / 1.9) / (24.991 / 1.999) ** 0.5
DECAY = 1 - 0.1 * 0.004
STEPS = {
    "gradientdescent": [0.7, 0.3],
    "proximalgradientdesc": [0.7, 0.3],
    "momentumoptimizer": [0.7, 0.7 - 0.9 * 0.3 - 0.4],
    "adagrad": [0.9, 0.9 - 0.4 / 5],
    "proximaladagrad": [0.9, 0.9 - 0.4 / 5],
    "ftrl": [0.9, 0.9 - 0.4 / 5],
    "adagradDA": [0.9, 1 - 0.1 * (3 + 4) / 5],
    "rmsprop": 1 - np.cumsum([0.3 / 0.9**0.5, 0.4 / (0.81 + 1.6) ** 0.5]),
    "adam": [0.9, 0.9 - ADAM],
    "adamw": [DECAY - 0.1, (DECAY - 0.1) * DECAY - ADAM],
}


def weights(name, gradients=(3, 4), *, factors=(1, 1), shape=(1, 1), rate=0.1, **penalties):
    variable = keras.Variable(np.ones(shape, np.float32))
    optimizer, found = Optimizer(name, [variable], rate=rate, **penalties), []
    for gradient, factor in zip(gradients, factors, strict=True):
        optimizer.apply([tf.fill(shape, float(gradient))], factor)
        found.append(variable.numpy().item())
    return found


def test_every_optimizer_is_worked_out_here():
    assert {*STEPS, "adadelta"} == set(_OPTIMIZERS)


@pytest.mark.parametrize("name", STEPS)
def test_steps(name):
    assert weights(name) == pytest.approx(STEPS[name], abs=1e-5)


def test_adadelta_scales_by_its_earlier_steps():
    first = 3 * (1e-7 / (0.05 * 9)) ** 0.5
    second = 4 * ((0.05 * first**2 + 1e-7) / (0.05 * (0.95 * 9 + 16))) ** 0.5
    assert weights("adadelta", rate=1.0) == pytest.approx([1 - first, 1 - first - second], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "penalties", "expected"),
    [
        ("gradientdescent", {"l1": 1}, [0.6, 0.1]),
        ("gradientdescent", {"l2": 1}, [0.6, 0.14]),
        ("proximalgradientdesc", {"l1": 2}, [0.5, 0]),
        ("proximalgradientdesc", {"l2": 10}, [0.35, -0.025]),
        ("proximaladagrad", {"l1": 3}, [0.8, 0.8 - 0.08 - 0.06]),
        # FTRL's closed form is -(z + l1) / (root / rate + l2), with z = -27 and then -23 - 20 w.
        ("ftrl", {"l1": 3}, [24 / 30, (23 + 16 - 3) / 50]),
        ("ftrl", {"l2": 6}, [27 / 36, (23 + 15) / 56]),
        ("ftrl", {"l1": 30}, [0, 0]),
        # Dual averaging's is (root - rate * (gradient sum + steps * l1)) / root.
        ("adagradDA", {"l1": 3}, [2.4 / 3, 3.7 / 5]),
    ],
)
def test_penalties_act_on_matrices_only(name, penalties, expected):
    assert weights(name, **penalties) == pytest.approx(expected, abs=1e-5)
    assert weights(name, shape=(1,), **penalties) == pytest.approx(STEPS[name], abs=1e-5)


@pytest.mark.parametrize("name", ["gradientdescent", "adam", "ftrl", "proximaladagrad"])
def test_a_schedule_scales_steps_and_does_not_undo_them(name):
    half = (1 + STEPS[name][0]) / 2
    assert weights(name, factors=(0.5, 0)) == pytest.approx([half, half], abs=1e-5)


def test_linear_models_get_a_higher_rate_only_from_normalising_optimizers():
    assert default_rate("adam", linear=True) > default_rate("adam", linear=False)
    assert default_rate("adadelta", linear=True) == default_rate("adadelta", linear=False)
