"""An export, for use from Python."""

import os
from collections.abc import Iterable
from typing import Any, Unpack

import pandas as pd
import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from trainer.export.opening import open_export
from trainer.job.keywords import ReadKeywords
from trainer.scoring import batch, forecasts, shapley
from utils.options import lists_keywords

Metrics = dict[str, Any]  # Numbers by name, and nested objects for classes and clusters.


class Model:
    """`data` is a path, several paths, a pandas or Dask frame, or an Arrow stream.

    Keywords are the reading flags, such as `delimiter`.
    """

    def __init__(self, path: str) -> None:
        self._export = open_export(path)

    @lists_keywords
    def predict(self, data: Data, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
        """The columns of `tabkiln predict`. A pandas frame keeps its index and its keys."""
        tables = batch.predictions(self._export, data, ReadOptions.parse(reading))
        return self._frame(tables, data, "prediction")

    @lists_keywords
    def forecast(
        self, history: Data, future: Data | None = None, **reading: Unpack[ReadKeywords]
    ) -> pd.DataFrame:
        """The columns of `tabkiln forecast`. A pandas frame's series and times keep their types."""
        (table,) = forecasts.forecasts(self._export, history, ReadOptions.parse(reading), future)
        answers, guides = table.to_pandas(), self._export.schema.guide_columns
        names = (name for name in (guides.group_column, guides.time_column) if name)
        for own, name in zip(answers.columns, names, strict=False):
            if isinstance(history, pd.DataFrame) and name in history:
                answers[own] = _typed_like(history[name], answers[own])
        return answers

    @lists_keywords
    def explain(self, data: Data, **reading: Unpack[ReadKeywords]) -> pd.DataFrame:
        """The columns of `tabkiln explain`."""
        tables = shapley.explanations(self._export, data, ReadOptions.parse(reading))
        return self._frame(tables, data, "explained_class")

    @lists_keywords
    def evaluate(self, data: Data, **reading: Unpack[ReadKeywords]) -> Metrics:
        """The object of `tabkiln evaluate --json`."""
        return batch.evaluate(self._export, data, ReadOptions.parse(reading))

    def _frame(self, tables: Iterable[pa.Table], data: Data, labels: str) -> pd.DataFrame:
        answers = pa.concat_tables(tables).to_pandas()
        for prefix, target in self._export.target.by_prefix.items():
            if dtype := target.dtype:
                texts = answers[prefix + labels]
                answers[prefix + labels] = (
                    texts == "True" if dtype == "bool" else texts.astype(dtype)
                )
        if isinstance(data, pd.DataFrame):
            answers.index = data.index
            key = self._export.schema.with_role("key")
            if key and key.name in data:
                answers[answers.columns[0]] = data[key.name].array
        return answers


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
