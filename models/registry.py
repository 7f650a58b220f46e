"""What each value of `--name` stands for: a search, a family of networks, or anomaly detectors.

A *search* trains many candidate models and ensembles the best. `auto` tries learners of many kinds,
while `boostedtrees` and `realmlp` keep to one kind. A *family* is one architecture, which the flags
configure. `FILE.py:FUNCTION` or `MODULE:FUNCTION` names a user's function that builds a network.

A family's module is imported only when it is loaded, since it needs TensorFlow.
"""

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
    """A kind of model that `--name` can ask for.

    Attributes:
        module: The module in `models.networks` that builds it. Empty if it is no network.
        task: The one task that it can learn, or None if it suits several.
        flags: The flags that affect it, of those that do not affect every family.
    """

    module: str
    task: str | None
    flags: tuple[str, ...]

    @property
    def is_network(self) -> bool:
        return bool(self.module)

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
    "anomalydetector": Family("", "anomaly", ()),
}
CUSTOM = Family("custom", None, ("deep_opt", *_GRADIENTS))
_ACCEPTED_MISSPELLINGS = {"dnnregresssor": "dnnregressor"}


def family_name(value: object) -> str:
    """Return a value of `--name` in its usual spelling, or raise ValueError if it is unknown."""
    name = str(value)
    if ":" in name:  # A user's function.
        return name
    name = _ACCEPTED_MISSPELLINGS.get(name.lower(), name.lower())
    if name not in FAMILIES:
        is_file = name.endswith(".py")
        raise ValueError(f"Write {value}:FUNCTION." if is_file else suggestion(name, FAMILIES))
    return name


def family(name: str) -> Family:
    """Return the family of a valid name. Any but a built-in one names a user's function."""
    return FAMILIES.get(name, CUSTOM)
