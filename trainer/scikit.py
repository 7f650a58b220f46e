"""`Estimator` behind scikit-learn's interface."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from input_pipeline.cells.categories import plain_numbers
from input_pipeline.cells.missing import PADDING
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.formats.frames import to_arrow_table
from input_pipeline.reading.formats.nested import parent_names
from input_pipeline.reading.names import unique_names
from trainer.estimator import Estimator
from trainer.export.packing import pack_export, unpacked_export
from trainer.job.keywords import TrainKeywords
from utils.errors import InputError
from utils.options import lists_keywords

if TYPE_CHECKING:
    from trainer.scoring.loaded import Model

MatrixLike: TypeAlias = Any  # As in scikit-learn: any frame, array, sparse matrix or list of rows.

# The flags of `train` that the wrappers refuse, since `fit` and its arguments decide them.
_DECIDED_BY_FIT = ("target_var", "task_type", "weight_column", "train_csv_path", "condition")
_SEEDS = 2**31  # A job's seed is below this, where scikit-learn's may be twice as large.


class _Keywords(TrainKeywords, total=False):
    """The flags of `train`, and scikit-learn's name for `seed`."""

    random_state: int | np.random.RandomState | None


class _Tabular(BaseEstimator):
    """What the classifier and the regressor share.

    `fit` trains an `Estimator`, and keeps its export's files in memory, so that it can be pickled.
    """

    _task: str

    @lists_keywords
    def __init__(self, **flags: Unpack[_Keywords]) -> None:
        self._flags: dict[str, Any] = dict(flags)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the keywords that were given, by name."""
        return dict(self._flags)

    @lists_keywords
    def set_params(self, **flags: Unpack[_Keywords]) -> Self:
        """Change some keywords for the next `fit`, and return the model itself."""
        self._flags = self._flags | dict(flags)
        return self

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the model's permutation importance, in the order of `fit`'s.

        A column that the model does not use, or does better without, has 0. The shares add up to 1,
        unless all are 0.
        """
        importances = self._loaded().importance()["importance"].clip(lower=0)
        shares = pd.Series(0.0, index=unique_names([name.strip(PADDING) for name in self._columns]))
        for name, importance in importances.items():
            # Training flattens a column of dicts or lists into several, such as `address.city`.
            sources = [source for source in (*parent_names(name), name) if source in shares]
            if sources:  # A column that is derived from related tables has none.
                shares[sources[-1]] += importance
        return shares.to_numpy() / (shares.sum() or 1)

    def export_saved_model(self, export_dir: str | Path) -> str:
        """Publish the fitted model as the next version in a folder, and return its path."""
        from trainer.export.publish import copy_export

        check_is_fitted(self)
        with unpacked_export(self._files) as folder:
            return copy_export(folder, str(export_dir))

    def _fit(self, X: Any, labels: Any, label_name: Any, sample_weight: Any) -> Self:
        """Train on `X` with the labels and weights as further columns."""
        flags, frame = self._job_flags(), _frame(X)
        weights = None if sample_weight is None else column_or_1d(sample_weight)
        check_consistent_length(frame, labels, weights)
        _refuse_too_little_data(frame, weights)
        supplied: dict[str, Any] = {
            "target_var": _free_name(str(label_name or "target"), frame),
            "task_type": self._task,
        }
        rows = frame.assign(**{supplied["target_var"]: labels})
        if weights is not None:
            supplied["weight_column"] = _free_name("sample_weight", rows)
            rows[supplied["weight_column"]] = weights
        with tempfile.TemporaryDirectory() as job:
            defaults: dict[str, Any] = {"job_dir": job, "overwrite": True, "logging_level": "WARN"}
            estimator = Estimator(**defaults | flags | supplied).train(rows)
            self._files = pack_export(estimator._export_path())
            # The loaded export is never pickled. `_loaded` opens it again from the files.
            self._model: Model | None = estimator._loaded()
        self._columns, self.n_features_in_ = list(frame.columns), frame.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if _has_names(X):
            self.feature_names_in_ = np.array(self._columns, object)
        return self

    def _job_flags(self) -> dict[str, Any]:
        """Return the keywords that are set, as `Estimator` takes them."""
        for flag in _DECIDED_BY_FIT:
            if flag in self._flags:
                name = type(self).__name__
                raise InputError(f"{name} takes no {flag}: fit's arguments give that.")
        flags = {name: value for name, value in self._flags.items() if value is not None}
        if "random_state" in flags:
            seed = _seed_of(flags.pop("random_state"))
            if flags.setdefault("seed", seed) != seed:
                raise InputError("random_state is another name for seed. Give only one of them.")
        return flags

    def _loaded(self) -> "Model":
        """Return the fitted export, which an unpickled model opens on first use."""
        from trainer.scoring.loaded import load

        check_is_fitted(self)
        if self._model is None:
            with unpacked_export(self._files) as folder:
                self._model = load(folder)
        return self._model

    def _predictions(self, X: Any) -> pd.DataFrame:
        """Return the export's answers. Columns go by name if both `X` and `fit`'s had names."""
        model, frame = self._loaded(), _frame(X)
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            if frame.shape[1] != self.n_features_in_:
                raise InputError(
                    f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            frame = frame.set_axis(self._columns, axis=1)
        return model.predict(frame, related=self._flags.get("related"))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_model": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags


class TabularClassifier(ClassifierMixin, _Tabular):
    """A scikit-learn classifier for raw tables, with their text, dates and missing values.

    Each `fit` runs a whole job, in a temporary folder unless `job_dir` is given.

    Args:
        **flags: The flags of `tabkiln train`, such as `time_limit` or `name`. The task, the target
            and the weights come from `fit`. `random_state` is another name for `seed`.

    Attributes:
        classes_: The labels that `fit` saw, sorted.
        feature_importances_: Each column's share of the model's permutation importance.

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
        if len(classes) == 1:
            raise InputError(f"y has only one class, '{classes[0]}': nothing can be learned.")
        texts = np.array([str(label).strip() for label in classes], object)
        # Training reads labels as text, in which 1 and 1.0 are one class. No two may merge so.
        as_read = set(plain_numbers(ARRAYS, pa.array(texts, pa.string())).tolist())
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
            and the weights come from `fit`. `random_state` is another name for `seed`.

    Attributes:
        feature_importances_: Each column's share of the model's permutation importance.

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
    if hasattr(table, "__array__"):
        table = np.asanyarray(table)
    if np.ndim(table) != 2:
        raise InputError(
            "X must be a table: a frame, or an array with two axes. Reshape your data with "
            "reshape(-1, 1) if it is one column, or with reshape(1, -1) if it is one row."
        )
    return pd.DataFrame(table).add_prefix("x")


def _refuse_too_little_data(frame: pd.DataFrame, weights: NDArray[Any] | None) -> None:
    """Refuse a table that nothing can be learned from, in the words that scikit-learn uses."""
    for count, minimum, noun in ((len(frame), 2, "sample"), (frame.shape[1], 1, "feature")):
        if count < minimum:
            raise InputError(
                f"X has {count} {noun}(s) (shape={frame.shape}) while a minimum of {minimum} is "
                "required."
            )
    if weights is not None and not weights.any():
        raise InputError("every sample_weight is zero, so there is no row to learn from.")


def _seed_of(random_state: Any) -> int:
    """Return a job's seed for scikit-learn's `random_state`. A generator draws a new one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise InputError(
            f"random_state cannot be {random_state!r}. Give a whole number from 0 up, or a "
            "numpy.random.RandomState."
        )
    return int(random_state) % _SEEDS


def _free_name(name: str, frame: pd.DataFrame) -> str:
    """Return the name, with as many underscores after it as set it apart from the columns."""
    name = name.strip() or "target"
    while name in frame.columns.str.strip():
        name += "_"
    return name
