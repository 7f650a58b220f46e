"""Training from Python."""

import os
from typing import TYPE_CHECKING, Any, Self, Unpack

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from trainer.job.config_file import with_config
from trainer.job.folder import JobFolder
from trainer.job.keywords import TrainKeywords
from trainer.job.options import TrainOptions
from trainer.pipeline import run_job
from utils import storage
from utils.errors import InputError
from utils.formats import read_stamped
from utils.options import lists_keywords
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    import pandas as pd

    from trainer.scoring.loaded import Metrics, Model
    from trainer.session.session import TrainingSession


class Estimator:
    """Takes the flags of `tabkiln train` as keywords.

    Data is a path, several paths, a pandas or Dask frame, or an Arrow stream.
    """

    @lists_keywords
    def __init__(self, **flags: Unpack[TrainKeywords]) -> None:
        self._options = TrainOptions.parse(with_config(dict(flags)))
        self._export: str | None = None
        self._model: Model | None = None

    def train(self, data: Data | None = None, eval_data: Data | None = None) -> Self:
        """Run the whole job, export included. The default data is that of the path keywords."""
        result = run_job(self._options, *self._sources(data, eval_data), Stopwatch())
        self._export, self._model = storage.absolute(result.export) if result else None, None
        return self

    def session(self, data: Data | None = None, eval_data: Data | None = None) -> "TrainingSession":
        """Settle the columns on this data, and leave the training steps to the caller."""
        from trainer.session.session import start_session

        return start_session(self._options, *self._sources(data, eval_data))

    def evaluate(self, data: Data) -> "Metrics":
        """The object of `tabkiln evaluate --json`."""
        return self._loaded().evaluate(data, **self._reading())

    def predict(self, data: Data) -> "pd.DataFrame":
        """The columns of `tabkiln predict`."""
        return self._loaded().predict(data, **self._reading())

    def forecast(self, history: Data, future: Data | None = None) -> "pd.DataFrame":
        """The columns of `tabkiln forecast`."""
        return self._loaded().forecast(history, future, **self._reading())

    def explain(self, data: Data) -> "pd.DataFrame":
        """The columns of `tabkiln explain`."""
        return self._loaded().explain(data, **self._reading())

    def export_saved_model(self, export_dir: str | os.PathLike[str]) -> str:
        """Publish the trained model as the next version in a folder, and return its path."""
        from trainer.export.publish import copy_export

        return copy_export(self._trained(), os.fspath(export_dir))

    def _sources(self, data: Any, eval_data: Any) -> tuple[Any, Any]:
        options = self._options
        if data is None and not options.train_csv_path:
            raise InputError("there is nothing to train on. Pass data, or set train_csv_path.")
        if eval_data is not None and options.split_column:
            raise InputError("Give eval_data or split_column, not both.")
        source = options.train_csv_path if data is None else data
        return source, (options.eval_csv_path or None) if eval_data is None else eval_data

    def _trained(self) -> str:
        """The export of the last `train`, or else the one that the job folder holds."""
        folder = JobFolder(self._options)
        if self._export is None and folder.path and storage.exists(folder.file("metrics.json")):
            version = read_stamped(folder.file("metrics.json"))["version"]
            self._export = storage.join(folder.exports, str(version))
        if self._export is None:
            raise InputError("this Estimator has no model yet. Call train() first.")
        return self._export

    def _loaded(self) -> "Model":
        from trainer.scoring.loaded import load

        self._model = self._model or load(self._trained())
        return self._model

    def _reading(self) -> dict[str, Any]:
        """The export itself remembers the names of a headerless file's columns."""
        names = ReadOptions.model_fields.keys() - {"column_names"}
        return {name: getattr(self._options, name) for name in names}
