"""An export, for use from Python."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Unpack

import pandas as pd
import pyarrow as pa

from input_pipeline.framings.forecasts.forecaster import Forecaster
from input_pipeline.labels.target import Target
from input_pipeline.options import KeepOptions, ReadOptions, ReasonOptions, SegmentOptions
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import front_columns
from trainer.export.opening import open_export
from trainer.export.packing import ExportFiles, pack_export, unpacked_export
from trainer.job.keywords import ReadKeywords
from trainer.scoring import batch, frames, importance
from trainer.scoring.drift import drift
from trainer.scoring.evaluation import evaluate
from trainer.scoring.references import reference_rows
from utils import storage
from utils.errors import InputError
from utils.options import lists_keywords

Metrics = dict[str, Any]  # Numbers by name, and nested objects for classes and clusters.


class Model:
    """`data` is a path, several paths, a pandas or Dask frame, or an Arrow stream.

    Further keywords are the reading flags, such as `delimiter`. A pickle holds the whole export.
    """

    def __init__(self, path: str) -> None:
        self._export, self._files = open_export(path), ExportFiles()
        self._path = storage.absolute(self._export.path)

    @lists_keywords
    def predict(
        self,
        data: Data,
        *,
        keep_columns: str | Sequence[str] = (),
        reasons: int = 0,
        **reading: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """The columns of `tabkiln predict`. A pandas frame keeps its index and its cells."""
        kept = KeepOptions.parse({"keep_columns": keep_columns}).keep_columns
        count = ReasonOptions.parse({"reasons": reasons}).reasons
        tables = batch.predictions(self._export, data, ReadOptions.parse(reading), kept, count)
        return self._frame(tables, data, "prediction", kept)

    @lists_keywords
    def predict_proba(self, data: Data, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
        """A column for each class, under its label, or under TARGET/LABEL of several targets."""
        names = {
            f"{prefix}probability_{label}": prefix + label if prefix else typed
            for prefix, target in self._export.target.by_prefix.items()
            for label, typed in zip(
                target.classes, _labels(pd.Series(target.classes), target), strict=True
            )
        }
        if not names:
            raise InputError("this model has no classes, and so no probabilities. Use predict.")
        return self.predict(data, **reading)[list(names)].rename(columns=names)

    @lists_keywords
    def forecast(
        self, history: Data, future: Data | None = None, **reading: Unpack[ReadKeywords]
    ) -> pd.DataFrame:
        """The columns of `tabkiln forecast`. A pandas frame's series and times keep their types."""
        forecaster = Forecaster(self._export.schema, ReadOptions.parse(reading))
        table = forecaster.forecast_tables(history, future, self._export.prediction_columns)
        answers, guides = table.to_pandas(), self._export.schema.ordering_columns
        names = (name for name in (guides.group_column, guides.time_column) if name)
        for own, name in zip(answers.columns, names, strict=False):
            if isinstance(history, pd.DataFrame) and name in history:
                answers[own] = _typed_like(history[name], answers[own])
        return answers

    @lists_keywords
    def explain(
        self, data: Data, *, keep_columns: str | Sequence[str] = (), **reading: Unpack[ReadKeywords]
    ) -> pd.DataFrame:
        """The columns of `tabkiln explain`."""
        kept = KeepOptions.parse({"keep_columns": keep_columns}).keep_columns
        tables = batch.explanations(self._export, data, ReadOptions.parse(reading), kept)
        return self._frame(tables, data, "explained_class", kept)

    @lists_keywords
    def evaluate(
        self, data: Data, *, by: str | None = None, **reading: Unpack[ReadKeywords]
    ) -> Metrics:
        """The object of `tabkiln evaluate --json`."""
        column = SegmentOptions.parse({"by": by}).by
        return evaluate(self._export, data, ReadOptions.parse(reading), by=column)

    @lists_keywords
    def drift(self, data: Data, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
        """A row for each column of `tabkiln drift --json`, and a last one for the prediction."""
        report = drift(self._export, data, ReadOptions.parse(reading)).report()
        known = [report["prediction"]] * (report["prediction"]["distance"] is not None)
        return pd.DataFrame([*report["columns"], *known])

    @lists_keywords
    def importance(self, data: Data | None = None, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
        """How far the answer moves when each column takes another value, largest first.

        Without `data`, it is the report's, from the training rows.
        """
        export, options = self._export, ReadOptions.parse(reading)
        if data is not None:
            examples = importance.sample_from_table(export, data, options)
        elif export.summary.importance:
            return frames.importance_frame(export.summary.importance)
        else:  # Reversed, since each is tried with the values of the same place in these.
            made_up = reference_rows(export.schema, importance.max_examples(export.schema))
            examples = {name: own[::-1] for name, own in made_up.items()}
        return frames.importance_frame(importance.importance(export, examples))

    def leaderboard(self) -> pd.DataFrame:
        """The search's candidates, the ensemble's members first."""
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
        """One that holds the export."""
        with unpacked_export(self._files) if self._files else nullcontext(self._path) as folder:
            yield folder

    def _typed(self, answers: pd.DataFrame, labels: str) -> pd.DataFrame:
        """With each target's column of `labels` in the type that training's had."""
        for prefix, target in self._export.target.by_prefix.items():
            if target.dtype:
                answers[prefix + labels] = _labels(answers[prefix + labels], target)
        return answers

    def _frame(
        self, tables: Iterable[pa.Table], data: Data, labels: str, kept: Sequence[str]
    ) -> pd.DataFrame:
        answers = self._typed(pa.concat_tables(tables).to_pandas(), labels)
        if isinstance(data, pd.DataFrame):
            answers.index = data.index
            front = front_columns(self._export.schema, kept)
            for own, name in zip(answers.columns, front, strict=False):
                if name in data:
                    answers[own] = data[name].array
        return answers


def _labels(texts: pd.Series, target: Target) -> pd.Series:
    if target.dtype == "bool":
        return texts == "True"
    return texts.astype(target.dtype) if target.dtype else texts


def _typed_like(given: pd.Series, texts: pd.Series) -> pd.Series:
    """Texts as the times or numbers that the given column holds, so that the two can be joined."""
    kind = (given.cat.categories if given.dtype == "category" else given).dtype.kind
    if kind != "M":
        numbers = pd.to_numeric(texts, errors="coerce")  # --date_format makes dates of numbers.
        return numbers if kind in "iuf" and numbers.notna().all() else texts
    times = pd.to_datetime(texts)
    if times.dt.tz:
        return times.dt.tz_convert(given.dt.tz)
    return times.dt.tz_localize(given.dt.tz, ambiguous=True, nonexistent="shift_forward")


def load(path: str | os.PathLike[str]) -> Model:
    """Open a SavedModel folder, or the newest version in an export folder."""
    return Model(os.fspath(path))
