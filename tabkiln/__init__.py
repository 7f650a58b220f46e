"""Tabular AutoML: from CSV files to one SavedModel that takes raw rows.

- `Estimator` trains a model and exports it. Its keywords are the flags of `tabkiln train`.
- `load` opens an export, to predict, evaluate and explain.
- `TabularClassifier` and `TabularRegressor` are the same training behind scikit-learn's interface.
- `TrainingSession` trains a network in a loop of your own.
- `InputError` is what all of them raise when the data or a keyword is at fault.

Example:
    estimator = tabkiln.Estimator(target_var="species", time_limit=30).train("penguins.csv")
    estimator.predict("new_penguins.csv")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tabkiln._shadowing import refuse_shadowed_packages

refuse_shadowed_packages()

if TYPE_CHECKING:
    from trainer.estimator import Estimator
    from trainer.scikit import TabularClassifier, TabularRegressor
    from trainer.scoring.loaded import load
    from trainer.session.session import TrainingSession
    from utils.errors import InputError

    __version__: str

__all__ = [
    "Estimator",
    "InputError",
    "TabularClassifier",
    "TabularRegressor",
    "TrainingSession",
    "load",
]

# The module that defines each public name.
_MODULES = {
    "Estimator": "trainer.estimator",
    "InputError": "utils.errors",
    "TabularClassifier": "trainer.scikit",
    "TabularRegressor": "trainer.scikit",
    "TrainingSession": "trainer.session.session",
    "load": "trainer.scoring.loaded",
}


def __getattr__(name: str) -> Any:
    """Import each public name on first use, so that the command starts quickly."""
    if name == "__version__":
        return import_module("importlib.metadata").version("tabkiln")
    if name not in _MODULES:
        raise AttributeError(f"module 'tabkiln' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
