"""Loading a tabkiln export for `mlflow.pyfunc.load_model`.

Each logged run has a copy of this file, which MLflow imports as a top-level module. The copy may
meet a later release of tabkiln, so it uses only tabkiln's public names.
"""

import os
import sys
from importlib.util import find_spec

import pandas as pd


class PyfuncModel:
    """An export behind the one method that MLflow calls.

    Args:
        path: The folder of the export.
        method: The method of `tabkiln.load`'s model that answers: `predict` or `forecast`.
        advice: What to add to the message when a frame is refused.
    """

    def __init__(self, path: str, method: str, advice: str) -> None:
        import tabkiln

        self._answer, self._advice = getattr(tabkiln.load(path), method), advice

    def predict(self, rows: pd.DataFrame, params: object = None) -> pd.DataFrame:
        """Return the predictions for some rows, or the forecast that follows a history."""
        from tabkiln import InputError

        try:
            return self._answer(rows)
        except InputError as error:
            raise InputError(f"{error} {self._advice}".strip()) from None


def _load_pyfunc(path: str, model_config: dict[str, str]) -> PyfuncModel:
    """Open the export in a folder. MLflow looks this function up by its name.

    `model_config` comes from `MLmodel`. Beside the arguments of `PyfuncModel`, it has `source`: the
    name of a zip file in the folder, with the release of tabkiln that trained the model.
    """
    # An environment that MLflow builds for the model has no tabkiln. A folder that merely has that
    # name, such as a checkout, is found without an origin.
    installed = find_spec("tabkiln")
    if not (installed and installed.origin):
        sys.path.insert(0, os.path.join(path, model_config["source"]))
    return PyfuncModel(path, model_config["method"], model_config["advice"])
