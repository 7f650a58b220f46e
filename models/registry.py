"""The model families by name. Reading this imports none of them."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from utils.errors import suggestion

_GRADIENTS = ("learning_rate", "lr_rate_decay", "lr_schedule", "warmup_steps", "l1", "l2")
_LINEAR = ("lin_opt", *_GRADIENTS)
_MIXER = ("hidden_units", "num_layers", "activation_fn", "dropout", "deep_opt")
_DEEP = (*_MIXER, "batch_norm")
_POLYNOMIAL = ("degree", "poly_opt", *_GRADIENTS)


@dataclass(frozen=True)
class Family:
    """`flags` are those that only some families use.

    A network's `module` has `build(blueprint)`.
    """

    module: str
    task: str | None
    flags: tuple[str, ...]

    def load(self) -> ModuleType:
        return import_module(f"models.networks.{self.module}")


SEARCH = Family("", None, ("time_limit", "max_trials", "max_latency_ms", "candidates"))
FAMILIES = {
    "auto": SEARCH,
    "boostedtrees": SEARCH,
    "realmlp": SEARCH,
    "linearclassifier": Family("linear", "classification", _LINEAR),
    "linearregressor": Family("linear", "regression", _LINEAR),
    "dnnclassifier": Family("dnn", "classification", _DEEP + _GRADIENTS),
    "dnnregressor": Family("dnn", "regression", _DEEP + _GRADIENTS),
    "combinedclassifier": Family("combined", "classification", _DEEP + _LINEAR),
    "combinedregressor": Family("combined", "regression", _DEEP + _LINEAR),
    "polynomialclassifier": Family("polynomial", "classification", _POLYNOMIAL),
    "polynomialregressor": Family("polynomial", "regression", _POLYNOMIAL),
    "mixer": Family("mixer", None, (*_MIXER, *_GRADIENTS)),
    "kmeanscluster": Family("kmeans", "clustering", ("num_clusters",)),
}
CUSTOM = Family("custom", None, ("deep_opt", *_GRADIENTS))
_SPELLINGS = {"dnnregresssor": "dnnregressor"}


def family_name(given: object) -> str:
    name = str(given)
    if ":" in name:
        return name
    name = _SPELLINGS.get(name.lower(), name.lower())
    if name not in FAMILIES:
        own = name.endswith(".py")
        raise ValueError(f"Write {given}:FUNCTION." if own else suggestion(name, FAMILIES))
    return name


def family(name: str) -> Family:
    return FAMILIES.get(name, CUSTOM)
