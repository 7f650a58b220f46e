"""Optimizers by their classic names, with the four that Keras lacks or cannot schedule.

L1 and L2 act on matrices only, never on biases or normalisation scales. L2 is `l2 * w**2 / 2`.
A *slot* is a variable of state that an optimizer keeps for each weight.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from utils.tensorflow import keras, tf

# Where Adagrad's sum of squared gradients starts. Gradients are means over a batch, so the classic
# start of 0.1 would swamp them.
INITIAL_ACCUMULATOR = 1e-4


def _shrink(value: Any, amount: Any) -> Any:
    """Move values toward 0 by an amount, but not past it. This is soft thresholding."""
    return tf.sign(value) * tf.maximum(tf.abs(value) - amount, 0.0)


def _is_penalised(variable: Any) -> bool:
    return len(variable.shape) > 1


class _Proximal(keras.optimizers.Optimizer):
    """An optimizer that applies L1 and L2 in its own update, so weights can reach exactly zero."""

    slots: tuple[str, ...] = ()

    def __init__(self, learning_rate: float, l1: float, l2: float) -> None:
        super().__init__(learning_rate=learning_rate)
        self._penalties = (l1, l2)

    def build(self, variables: Sequence[Any]) -> None:
        super().build(variables)
        self._slots = [
            [self.add_variable_from_reference(variable, name) for name in self.slots]
            for variable in variables
        ]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        l1, l2 = self._penalties if _is_penalised(variable) else (0.0, 0.0)
        slots = self._slots[self._get_variable_index(variable)]
        weight, rate = tf.convert_to_tensor(variable), tf.convert_to_tensor(learning_rate)
        self.assign(variable, self.updated(weight, gradient, rate, l1, l2, slots))

    def updated(
        self, weight: Any, gradient: Any, rate: Any, l1: float, l2: float, slots: Any
    ) -> Any:
        """Return the weight after one step, and update its `slots`."""
        return _shrink(weight - rate * gradient, rate * l1) / (1 + rate * l2)

    def _root_of_squares(self, squares: Any, gradient: Any) -> Any:
        """Add the squared gradient to the slot `squares`, and return Adagrad's divisor."""
        self.assign_add(squares, tf.square(gradient))
        return tf.sqrt(squares + INITIAL_ACCUMULATOR)


class ProximalGradientDescent(_Proximal):
    """A gradient step, then shrinkage (Duchi and Singer, 2009)."""


class ProximalAdagrad(_Proximal):
    """Proximal gradient descent with Adagrad's rate for each weight."""

    slots = ("squares",)

    def updated(
        self, weight: Any, gradient: Any, rate: Any, l1: float, l2: float, slots: Any
    ) -> Any:
        (squares,) = slots
        adapted_rate = rate / self._root_of_squares(squares, gradient)
        return super().updated(weight, gradient, adapted_rate, l1, l2, ())


class Ftrl(_Proximal):
    """FTRL-Proximal (McMahan and others, 2013). Its penalties weigh against the summed loss.

    Keras recomputes each weight from the gradient sum and the current rate, which erases initial
    weights and shrinks the model as a schedule decays. Storing only the part of that sum which
    the weight has not absorbed gives the same steps at a constant rate, with neither fault.
    """

    slots = ("squares", "unabsorbed")

    def updated(
        self, weight: Any, gradient: Any, rate: Any, l1: float, l2: float, slots: Any
    ) -> Any:
        squares, unabsorbed = slots
        adapted_rate = rate / self._root_of_squares(squares, gradient)
        pull = unabsorbed + gradient
        new = super().updated(weight, pull, adapted_rate, l1, l2, ())
        # A weight that ends at 0 keeps its whole pull, less what it took to get there. Any other
        # keeps just the part that balances its penalties.
        at_zero = pull - tf.math.divide_no_nan(weight, adapted_rate)
        self.assign(unabsorbed, tf.where(tf.equal(new, 0), at_zero, -l1 * tf.sign(new) - l2 * new))
        return new


class AdagradDA(_Proximal):
    """Adagrad dual averaging (Duchi, Hazan and Singer, 2011), centred on the initial weights.

    Each gradient enters the sum at its own step's rate, so a schedule does not undo earlier steps.
    """

    slots = ("squares", "gradient_sum", "rate_sum", "initial")

    def updated(
        self, weight: Any, gradient: Any, rate: Any, l1: float, l2: float, slots: Any
    ) -> Any:
        squares, gradient_sum, rate_sum, initial = slots
        self.assign(initial, tf.where(tf.equal(self.iterations, 0), weight, initial))
        self.assign_add(gradient_sum, rate * gradient)
        self.assign(rate_sum, rate_sum + rate)
        root = self._root_of_squares(squares, gradient)
        return _shrink(initial * root - gradient_sum, rate_sum * l1) / (root + rate_sum * l2)


# Each optimizer with the rate that suits a deep network.
_OPTIMIZERS: dict[str, tuple[Callable[..., Any], float]] = {
    "adadelta": (keras.optimizers.Adadelta, 1.0),
    "adagrad": (
        partial(keras.optimizers.Adagrad, initial_accumulator_value=INITIAL_ACCUMULATOR),
        0.02,
    ),
    "adagradDA": (AdagradDA, 0.02),
    "adam": (keras.optimizers.Adam, 0.002),
    "adamw": (keras.optimizers.AdamW, 0.002),
    "ftrl": (Ftrl, 0.02),
    "gradientdescent": (keras.optimizers.SGD, 0.03),
    "momentumoptimizer": (partial(keras.optimizers.SGD, momentum=0.9), 0.005),
    "proximaladagrad": (ProximalAdagrad, 0.02),
    "proximalgradientdesc": (ProximalGradientDescent, 0.03),
    "rmsprop": (keras.optimizers.RMSprop, 0.001),
}
# In a linear model, the default rate is so many times higher, except for those of `_PLAIN_DESCENT`.
_LINEAR_SPEEDUP = 5
_PLAIN_DESCENT = ("adadelta", "gradientdescent", "momentumoptimizer", "proximalgradientdesc")


def default_rate(name: str, *, linear: bool) -> float:
    """Return an optimizer's default learning rate, for a deep network or a `linear` model.

    Linear weights must travel far, so optimizers that normalise their steps go faster there.
    """
    _, rate = _OPTIMIZERS[name]
    return rate * _LINEAR_SPEEDUP if linear and name not in _PLAIN_DESCENT else rate


class Optimizer:
    """A named optimizer bound to its variables, base rate and penalties."""

    def __init__(
        self, name: str, variables: Sequence[Any], *, rate: float, l1: float = 0, l2: float = 0
    ) -> None:
        self.trained = list(variables)
        self.rate = rate
        factory, _ = _OPTIMIZERS[name]
        proximal = isinstance(factory, type) and issubclass(factory, _Proximal)
        self._keras = factory(rate, l1, l2) if proximal else factory(rate)
        self._l1, self._l2 = (0.0, 0.0) if proximal else (l1, l2)
        self._keras.build(self.trained)

    @property
    def state(self) -> list[Any]:
        """The optimizer's variables, which a checkpoint must hold."""
        return list(self._keras.variables)

    def apply(self, gradients: Sequence[Any], rate_factor: Any) -> None:
        """Take one step, at the base rate times the schedule's `rate_factor`."""
        self._keras.learning_rate = self.rate * rate_factor
        pairs = zip(gradients, self.trained, strict=True)
        self._keras.apply([self._penalised(*pair) for pair in pairs], self.trained)

    def _penalised(self, gradient: Any, variable: Any) -> Any:
        """Add the penalties' gradient, for an optimizer that does not apply them itself."""
        if _is_penalised(variable) and (self._l1 or self._l2):
            gradient += self._l1 * tf.sign(variable) + self._l2 * variable
        return gradient
