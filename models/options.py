"""The flags that choose a model and shape it. The class's docstring heads them in `--help`."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, PositiveInt, TypeAdapter, ValidationError, model_validator

from models.heads.registry import TASKS
from models.registry import family_name
from utils.options import Options, Text, one_of, option

ACTIVATIONS = (
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "swish", "mish",
    "tanh", "sigmoid", "softplus", "softsign", "linear",
)  # fmt: skip
OPTIMIZERS = (
    "adadelta", "adagrad", "adagradDA", "adam", "adamw", "ftrl", "gradientdescent",
    "momentumoptimizer", "proximaladagrad", "proximalgradientdesc", "rmsprop",
)  # fmt: skip

_OptimizerName = Annotated[str, BeforeValidator(one_of(OPTIMIZERS))]


def _widths(value: object) -> list[str]:
    """Split `--hidden_units`, which may be 64, "64 32", "64,32", "[64, 32]" or a list of such."""
    return re.findall(r"[^\s,'\[\]()]+", str(value))


def _cluster_count(value: object) -> int | str:
    """Read `--num_clusters`, which is a positive whole number or "auto"."""
    if str(value).lower() == "auto":
        return "auto"
    try:
        return TypeAdapter(PositiveInt).validate_python(value)
    except ValidationError:
        raise ValueError("It must be a whole number of at least 1, or auto.") from None


class ModelOptions(Options):
    """Model"""

    name: Annotated[str, BeforeValidator(family_name)] = option(
        "auto",
        "auto, boostedtrees, realmlp, mixer, kmeanscluster, anomalydetector; linear, dnn, combined "
        "or polynomial followed by classifier or regressor; or FILE.py:FUNCTION for your own "
        "Keras model.",
    )
    task_type: Annotated[str, BeforeValidator(one_of(TASKS))] | None = option(
        None, f"{', '.join(TASKS)}. Default: from --name, else the target."
    )
    condition: Text | None = option(
        None, "The positive label, as the file spells it. All other labels become one class."
    )
    n_classes: int | None = option(None, "The number of classes, checked against the data.", ge=1)
    num_clusters: Annotated[int | str, BeforeValidator(_cluster_count)] = option(
        8, "The number of clusters, or auto to choose it from the rows."
    )
    hidden_units: Annotated[tuple[PositiveInt, ...], BeforeValidator(_widths)] = option(
        (192,), "The width of every hidden layer, or of each in turn.", min_length=1
    )
    num_layers: int | None = option(
        None, "The number of hidden layers. Default: 2, or one for each of --hidden_units.", ge=1
    )
    activation_fn: Annotated[str, BeforeValidator(one_of(ACTIVATIONS))] = option(
        "relu", f"The hidden layers' activation: {', '.join(ACTIVATIONS)}."
    )
    dropout: float = option(0.0, "The share of hidden units dropped in training.", ge=0, lt=1)
    batch_norm: bool = option(False, "Normalise each hidden layer over the batch.")
    degree: int = option(2, "The most columns that one polynomial term multiplies.", ge=1, le=10)
    lin_opt: _OptimizerName = option(
        "ftrl", f"The optimizer of a linear model or wide part: {', '.join(OPTIMIZERS)}."
    )
    deep_opt: _OptimizerName = option("adam", "The optimizer of a deep part or of your own model.")
    poly_opt: _OptimizerName = option("adam", "The optimizer of a polynomial model.")
    learning_rate: float | None = option(
        None, "The base rate of every optimizer. Default: one that suits each.", gt=0
    )
    l1: float = option(0.0, "The L1 penalty on weights.", ge=0)
    l2: float = option(0.0, "The L2 penalty on weights.", ge=0)

    @property
    def layer_widths(self) -> tuple[int, ...]:
        """The width of each hidden layer, by `--hidden_units` and `--num_layers` together."""
        several = len(self.hidden_units) > 1
        return self.hidden_units if several else self.hidden_units * (self.num_layers or 2)

    @model_validator(mode="after")
    def _layers_agree(self) -> Self:
        if self.num_layers not in (None, len(self.layer_widths)):
            raise ValueError(
                f"--num_layers is {self.num_layers}, but --hidden_units lists "
                f"{len(self.hidden_units)} layers. Leave --num_layers out."
            )
        return self
