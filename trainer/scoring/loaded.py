"""`load` and its `Model`: an export, for use from Python.

An *export* is a trained model on disk, and its *answers* are its outputs, such as `prediction`.
A target's *prefix* starts the names of its answer columns. It is `TARGET/` if the model has several
targets, and otherwise empty.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Unpack

import pandas as pd
import pyarrow as pa

from input_pipeline.framings.forecasts.forecaster import Forecaster
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.forecasts.step_forecasts import naming_columns
from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.labels.target import Target
from input_pipeline.options import KeepOptions, ReadOptions, ReasonOptions, SegmentOptions
from input_pipeline.reading.table import Data
from input_pipeline.requests.options import OriginOptions
from input_pipeline.requests.request import front_columns
from trainer.export.opening import open_export
from trainer.export.packing import ExportFiles, pack_export, unpacked_export
from trainer.job.keywords import ReadKeywords, ScoringKeywords
from trainer.loading.in_memory import rereadable
from trainer.scoring import batch, frames, importance, lost_accuracy
from trainer.scoring.drift import drift
from trainer.scoring.evaluation import evaluate
from trainer.scoring.references import reference_rows
from utils import storage
from utils.errors import InputError
from utils.options import lists_keywords

Metrics = dict[str, Any]  # Numbers by name, and nested objects for classes and clusters.


class _ScoringOptions(RelatedOptions, ReadOptions):
    """The keywords that the scoring methods share: `related`, and how files are read."""


class Model:
    """An exported model that answers for raw rows. `tabkiln.load` returns one.

    Data is a path, a list of paths, a pandas or Dask frame, or an Arrow stream such as a Polars
    frame. Each method that takes data also takes the flags that say how files are read, such as
    `delimiter`, as keywords. It raises `InputError` if the data is at fault.

    A model of related tables needs those too, as `related={"orders": frame}`.

    A pickle holds the whole export.

    Example:
        model = tabkiln.load("jobs/first")
        model.predict("new_penguins.csv", keep_columns="island")
        model.evaluate("labelled_penguins.csv")["accuracy"]
    """

    def __init__(self, path: str) -> None:
        self._export = open_export(path)
        self._files = ExportFiles()  # Filled only in an unpickled model, which has no folder.
        self._path = storage.absolute(self._export.path)

    @lists_keywords
    def predict(
        self,
        data: Data,
        *,
        keep_columns: str | Sequence[str] = (),
        reasons: int = 0,
        **reading: Unpack[ScoringKeywords],
    ) -> pd.DataFrame:
        """Predict the target of each row.

        Args:
            data: The rows. They need no target.
            keep_columns: Columns of `data` to copy in front of the answers.
            reasons: How many of the columns with the largest contributions to name for each row.
            **reading: `related`, and the flags that say how files are read, such as `delimiter`.

        Returns:
            The columns of `tabkiln predict`, such as `prediction`, with a pandas frame's index.
        """
        kept = KeepOptions.parse({"keep_columns": keep_columns}).keep_columns
        count = ReasonOptions.parse({"reasons": reasons}).reasons
        tables = batch.predictions(self._export, data, _ScoringOptions.parse(reading), kept, count)
        return self._frame(tables, data, "prediction", kept)

    @lists_keywords
    def predict_proba(self, data: Data, **reading: Unpack[ScoringKeywords]) -> pd.DataFrame:
        """Return each row's probability of each class, in a column under the class's label.

        With several targets, a column's name is TARGET/LABEL.
        """
        names = {}
        for prefix, target in self._export.target.by_prefix.items():
            typed_labels = _typed_labels(pd.Series(target.classes), target)
            for label, typed in zip(target.classes, typed_labels, strict=True):
                names[f"{prefix}probability_{label}"] = prefix + label if prefix else typed
        if not names:
            raise InputError("this model has no classes, and so no probabilities. Use predict.")
        return self.predict(data, **reading)[list(names)].rename(columns=names)

    @lists_keywords
    def forecast(
        self, history: Data, future: Data | None = None, **reading: Unpack[ReadKeywords]
    ) -> pd.DataFrame:
        """Forecast the steps ahead of each series, with a forecasting model.

        Args:
            history: The series' rows up to now.
            future: A row for each step ahead, with its series, its time and the columns whose
                values are known in advance (`--known_columns`). A new series, which has no history,
                also has its static columns here: those that never change within a series.
            **reading: The flags that say how files are read, such as `delimiter`.

        Returns:
            The columns of `tabkiln forecast`, with a row for each series and step. A model that was
            trained with `--totals` also gives rows for those sums of series. If `history` is a
            pandas frame, the series and the times have its types.
        """
        forecaster = Forecaster(self._export.schema, ReadOptions.parse(reading))
        tables = forecaster.forecast_tables(history, future, self._export.prediction_columns)
        return self._frame_of_steps(tables, history, with_totals=True)

    @lists_keywords
    def explain(
        self,
        data: Data,
        *,
        keep_columns: str | Sequence[str] = (),
        future: Data | None = None,
        **reading: Unpack[ScoringKeywords],
    ) -> pd.DataFrame:
        """Say how much each column contributes to each row's prediction, as Shapley values.

        Args:
            data: The rows, which need no target. For a forecast, the series' history.
            keep_columns: Columns of `data` to copy in front of the contributions.
            future: For a forecast, the known columns of the steps ahead, as in `forecast`.
            **reading: `related`, and the flags that say how files are read, such as `delimiter`.

        Returns:
            The columns of `tabkiln explain`, with a pandas frame's index. A forecast has a row for
            each series and step instead.
        """
        kept = KeepOptions.parse({"keep_columns": keep_columns}).keep_columns
        export, options = self._export, _ScoringOptions.parse(reading)
        tables = batch.explanations(export, data, options, kept, future)
        if not export.schema.framing.answers_rows:  # A forecast answers steps ahead, not rows.
            return self._frame_of_steps(tables, data, with_totals=False)
        return self._frame(tables, data, "explained_class", kept)

    @lists_keywords
    def evaluate(
        self,
        data: Data,
        *,
        by: str | None = None,
        origins: int | None = None,
        **reading: Unpack[ScoringKeywords],
    ) -> Metrics:
        """Score the model on labelled rows.

        Args:
            data: The rows, with their target.
            by: A column, each of whose values is also scored by itself.
            origins: For a forecast, from how many points each series is backtested, a horizon
                apart. Default: 1.
            **reading: `related`, and the flags that say how files are read, such as `delimiter`.

        Returns:
            The scores by name, as `tabkiln evaluate --json` prints them.
        """
        column = SegmentOptions.parse({"by": by}).by
        count = OriginOptions.parse({"origins": origins}).origins
        options = _ScoringOptions.parse(reading)
        return evaluate(self._export, data, options, by=column, origins=count)

    @lists_keywords
    def drift(self, data: Data, **reading: Unpack[ScoringKeywords]) -> pd.DataFrame:
        """Measure how far new rows have moved from the training rows.

        Returns:
            A row for each column, as in `tabkiln drift --json`. A last one is for the prediction,
            if the export has a record of its training. The frame's `attrs["new_columns"]` lists
            the columns that training did not have.
        """
        return frames.drift_frame(
            drift(self._export, data, _ScoringOptions.parse(reading)).report()
        )

    @lists_keywords
    def importance(
        self, data: Data | None = None, **reading: Unpack[ScoringKeywords]
    ) -> pd.DataFrame:
        """Measure how much worse the model scores when each column's values are shuffled.

        Rows without labels have no score, and neither has a clustering, an anomaly model or a
        forecast. For those, it is how far the answer moves when the column takes another value.

        Args:
            data: The rows to measure on. Default: the result for validation rows, as in the report,
                or else rows made up from the columns' statistics.
            **reading: `related`, and the flags that say how files are read, such as `delimiter`.

        Returns:
            A row for each column, the most important first. `attrs["measure"]` names the score
            that is lost, or is "movement".
        """
        export, options = self._export, _ScoringOptions.parse(reading)
        if data is not None:
            data, _ = rereadable(data, None)
            if by_prefix := lost_accuracy.on_table(export, data, options):
                return frames.importance_frame(by_prefix)
            examples = importance.sample_from_table(export, data, options)
        elif export.summary.importance:
            return frames.importance_frame(export.summary.importance)
        else:
            # `importance` swaps in values from these same reference rows, position by position.
            # The examples are reversed, or each value would be swapped with itself.
            made_up = reference_rows(export.schema, importance.max_examples(export.schema))
            examples = {name: cells[::-1] for name, cells in made_up.items()}
        return frames.importance_frame(importance.importance(export, examples))

    def leaderboard(self) -> pd.DataFrame:
        """Return a row for each candidate of the search, the ensemble's members first."""
        return frames.leaderboard_frame(self._export)

    def __repr__(self) -> str:
        facts = frames.facts_of(self._export)
        return "\n".join(f"{name}: {fact}" for name, fact in facts.items())

    def _repr_html_(self) -> str:
        return frames.as_html(frames.facts_of(self._export))

    def __getstate__(self) -> ExportFiles:
        return self._files or pack_export(self._path)

    def __setstate__(self, files: ExportFiles) -> None:
        with unpacked_export(files) as folder:
            self._export, self._files = open_export(folder), files
        self._export.path = self._path = "the unpickled model"

    @contextmanager
    def _folder(self) -> Iterator[str]:
        """Yield the export's folder. That of an unpickled model is temporary.

        `tabkiln.Estimator`, the class that trains a model, calls this to reach the files.
        """
        with unpacked_export(self._files) if self._files else nullcontext(self._path) as folder:
            yield folder

    def _with_typed_labels(self, answers: pd.DataFrame, labels: str) -> pd.DataFrame:
        """Give each target's column of `labels` the type that its labels had in training."""
        for prefix, target in self._export.target.by_prefix.items():
            if target.dtype:
                answers[prefix + labels] = _typed_labels(answers[prefix + labels], target)
        return answers

    def _frame_of_steps(
        self, tables: Iterable[pa.Table], history: Data, *, with_totals: bool
    ) -> pd.DataFrame:
        """Join tables that have a row for each series and step ahead into one frame.

        If `history` is a pandas frame, the columns of series and times get the types that they have
        there. `with_totals` says that the tables also have the columns of any `--totals`.
        """
        answers, spec = pa.concat_tables(tables).to_pandas(), spec_of(self._export.schema)
        # The answers start with these columns, which are renamed if an answer has the same name.
        names = [*naming_columns(spec, with_totals=with_totals), spec.time_column]
        for column, name in zip(answers.columns, names, strict=False):
            if isinstance(history, pd.DataFrame) and name in history:
                answers[column] = _typed_like(history[name], answers[column])
        return answers

    def _frame(
        self, tables: Iterable[pa.Table], data: Data, labels: str, kept: Sequence[str]
    ) -> pd.DataFrame:
        """Join blocks of answers into a frame, in which `labels` is the column of class names.

        The answers start with the `kept` columns, and with training's `--key_column` if it had one.
        If `data` is a pandas frame, those are copied from it so that they keep their types, and so
        is the index.
        """
        answers = self._with_typed_labels(pa.concat_tables(tables).to_pandas(), labels)
        if isinstance(data, pd.DataFrame):
            answers.index = data.index
            front = front_columns(self._export.schema, kept)
            for column, name in zip(answers.columns, front, strict=False):
                if name in data:
                    answers[column] = data[name].array
        return answers


def _typed_labels(texts: pd.Series, target: Target) -> pd.Series:
    """Return class names in the type that the target's labels had in training."""
    if target.dtype == "bool":
        return texts == "True"
    return texts.astype(target.dtype) if target.dtype else texts


def _typed_like(column: pd.Series, texts: pd.Series) -> pd.Series:
    """Return texts as the times or numbers that a column holds, so that the two can be joined."""
    kind = (column.cat.categories if column.dtype == "category" else column).dtype.kind
    if kind != "M":  # NumPy's letter for times. Those of numbers are i, u and f.
        numbers = pd.to_numeric(texts, errors="coerce")  # --date_format makes dates of numbers.
        if kind not in "iuf" or (numbers.isna() & texts.notna()).any():
            return texts
        if kind != "f" and texts.hasnans:  # A total's blank cells must not make 7 into 7.0.
            return pd.to_numeric(texts, dtype_backend="numpy_nullable")
        return numbers
    times = pd.to_datetime(texts)
    if times.dt.tz:
        return times.dt.tz_convert(column.dt.tz)
    return times.dt.tz_localize(column.dt.tz, ambiguous=True, nonexistent="shift_forward")


def load(path: str | os.PathLike[str]) -> Model:
    """Open an exported model.

    Args:
        path: One version of an export. For an export folder or a job folder, its newest version.

    Returns:
        A `Model`, with `predict`, `evaluate`, `explain` and more.

    Raises:
        InputError: If the path holds no export, or a damaged one.

    Example:
        tabkiln.load("jobs/first").predict("new_penguins.csv")
    """
    return Model(os.fspath(path))
