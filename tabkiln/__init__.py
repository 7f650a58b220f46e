"""Tabular AutoML: from CSV files to one SavedModel that takes raw rows."""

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

_HOMES = {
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
    if name not in _HOMES:
        raise AttributeError(f"module 'tabkiln' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
