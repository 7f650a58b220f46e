"""`Estimator` behind scikit-learn's interface."""

import tempfile
from pathlib import Path
from typing import Any, Self, TypeAlias, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from input_pipeline.cells.categories import plain_numbers
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.formats.frames import to_arrow_table
from trainer.estimator import Estimator
from trainer.export.packing import pack_export, unpacked_export
from trainer.job.keywords import TrainKeywords
from utils.errors import InputError
from utils.options import lists_keywords

MatrixLike: TypeAlias = Any  # As in scikit-learn: any frame, array, sparse matrix or list of rows.

# The flags of `train` that the wrappers refuse, since `fit` and its arguments decide them.
_DECIDED_BY_FIT = ("target_var", "task_type", "weight_column", "train_csv_path", "condition")


class _Tabular(BaseEstimator):
    """What the classifier and the regressor share.

    `fit` trains an `Estimator`, and keeps its export's files in memory, so that it can be pickled.
    """

    _task: str

    @lists_keywords
    def __init__(self, **flags: Unpack[TrainKeywords]) -> None:
        self._flags: dict[str, Any] = dict(flags)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the keywords that were given, by name."""
        return dict(self._flags)

    @lists_keywords
    def set_params(self, **flags: Unpack[TrainKeywords]) -> Self:
        """Change some keywords for the next `fit`, and return the model itself."""
        self._flags = self._flags | dict(flags)
        return self

    def export_saved_model(self, export_dir: str | Path) -> str:
        """Publish the fitted model as the next version in a folder, and return its path."""
        from trainer.export.publish import copy_export

        check_is_fitted(self)
        with unpacked_export(self._files) as folder:
            return copy_export(folder, str(export_dir))

    def _fit(self, X: Any, labels: Any, label_name: Any, sample_weight: Any) -> Self:
        """Train on `X` with the labels and weights as further columns."""
        for flag in _DECIDED_BY_FIT:
            if flag in self._flags:
                name = type(self).__name__
                raise InputError(f"{name} takes no {flag}: fit's arguments give that.")
        frame = _frame(X)
        check_consistent_length(frame, labels, sample_weight)
        supplied: dict[str, Any] = {
            "target_var": _free_name(str(label_name or "target"), frame),
            "task_type": self._task,
        }
        rows = frame.assign(**{supplied["target_var"]: labels})
        if sample_weight is not None:
            supplied["weight_column"] = _free_name("sample_weight", rows)
            rows[supplied["weight_column"]] = np.asarray(sample_weight)
        with tempfile.TemporaryDirectory() as job:
            defaults: dict[str, Any] = {"job_dir": job, "overwrite": True, "logging_level": "WARN"}
            flags = {name: value for name, value in self._flags.items() if value is not None}
            estimator = Estimator(**defaults | flags | supplied).train(rows)
            self._files = pack_export(estimator._export_path())
        # The export is loaded at the first prediction, and is never pickled.
        self._model: Any = None
        self._columns, self.n_features_in_ = list(frame.columns), frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if _has_names(X):
            self.feature_names_in_ = np.array(self._columns, object)
        return self

    def _predictions(self, X: Any) -> pd.DataFrame:
        """Return the export's answers. Columns go by name if both `X` and `fit`'s had names."""
        from trainer.scoring.loaded import load

        check_is_fitted(self)
        frame = _frame(X)
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            if frame.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {frame.shape[1]} columns, but fit had {self.n_features_in_}."
                )
            frame = frame.set_axis(self._columns, axis=1)
        if self._model is None:
            with unpacked_export(self._files) as folder:
                self._model = load(folder)
        return self._model.predict(frame, related=self._flags.get("related"))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_model": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class TabularClassifier(ClassifierMixin, _Tabular):
    """A scikit-learn classifier for raw tables, with their text, dates and missing values.

    Each `fit` runs a whole job, in a temporary folder unless `job_dir` is given.

    Args:
        **flags: The flags of `tabkiln train`, such as `time_limit` or `name`. The task, the target
            and the weights come from `fit`.

    Attributes:
        classes_: The labels that `fit` saw, sorted.

    Example:
        rows = pandas.read_csv("penguins.csv")
        X, y = rows.drop(columns="species"), rows.species
        TabularClassifier(time_limit=30).fit(X, y).predict_proba(X)
    """

    _task = "classification"

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on a table, and return the classifier itself.

        Args:
            X: A frame, an Arrow stream or an array with two axes.
            y: Each row's class.
            sample_weight: How much each row counts. Default: all alike.
        """
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        classes, ids = np.unique(labels, return_inverse=True)
        texts = np.array([str(label).strip() for label in classes], object)
        # Training reads labels as text, in which 1 and 1.0 are one class. No two may merge so.
        as_read = set(plain_numbers(ARRAYS, pa.array(texts)).tolist())
        if "" in as_read or len(as_read) < len(texts):
            raise InputError(
                "the labels must be filled, and differ beyond padding and trailing zeros."
            )
        self._fit(X, texts[ids], getattr(y, "name", None), sample_weight)
        self.classes_, self._texts = classes, list(texts)
        return self

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return each row's predicted class, which is one of `classes_`."""
        texts = self._predictions(X)["prediction"]
        return self.classes_[pd.Index(self._texts).get_indexer(texts)]

    def predict_proba(self, X: MatrixLike) -> NDArray[np.float64]:
        """Return the probabilities as `[rows, classes]`, in the order of `classes_`."""
        answers = self._predictions(X)
        names = [f"probability_{text}" for text in self._texts]
        probabilities = answers.reindex(columns=names, fill_value=0).to_numpy(np.float64)
        return probabilities / probabilities.sum(axis=1, keepdims=True)


class TabularRegressor(RegressorMixin, _Tabular):
    """A scikit-learn regressor for raw tables, with their text, dates and missing values.

    Each `fit` runs a whole job, in a temporary folder unless `job_dir` is given.

    Args:
        **flags: The flags of `tabkiln train`, such as `time_limit` or `name`. The task, the target
            and the weights come from `fit`.

    Example:
        rows = pandas.read_csv("penguins.csv").dropna(subset="body_mass_g")
        X, y = rows.drop(columns="body_mass_g"), rows.body_mass_g
        TabularRegressor(time_limit=30).fit(X, y).predict(X)
    """

    _task = "regression"

    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train on a table, and return the regressor itself.

        Args:
            X: A frame, an Arrow stream or an array with two axes.
            y: Each row's amount.
            sample_weight: How much each row counts. Default: all alike.
        """
        return self._fit(X, column_or_1d(y, warn=True), getattr(y, "name", None), sample_weight)

    def predict(self, X: MatrixLike) -> NDArray[np.float64]:
        """Return each row's predicted amount."""
        return self._predictions(X)["prediction"].to_numpy(np.float64)


def _has_names(X: Any) -> bool:
    """Tell whether a table names its columns, as an array does not."""
    return hasattr(X, "columns") or hasattr(X, "__arrow_c_stream__")


def _frame(X: Any) -> pd.DataFrame:
    """Return any table as a pandas frame. An array's columns are named x0, x1 and so on."""
    if hasattr(X, "to_delayed"):  # Dask's frames and arrays.
        X = X.compute()
    if isinstance(X, pd.DataFrame):
        return X.rename(columns=str)
    if hasattr(X, "__arrow_c_stream__") and not isinstance(X, pd.Series):
        return to_arrow_table(X).to_pandas()
    if hasattr(X, "to_pandas"):
        return _frame(X.to_pandas())
    table = X.toarray() if hasattr(X, "toarray") else X
    if np.ndim(table) != 2:
        raise InputError("X must be a table: a frame, or an array with two axes.")
    return pd.DataFrame(table).add_prefix("x")


def _free_name(name: str, frame: pd.DataFrame) -> str:
    """Return the name, with as many underscores after it as set it apart from the columns."""
    name = name.strip() or "target"
    while name in frame.columns.str.strip():
        name += "_"
    return name
