"""Training from Python."""

import io
import os
from collections.abc import Sequence
from contextlib import nullcontext
from posixpath import basename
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
        self._job_dir = self._options.job_dir
        self._index: pd.Index | None = None  # Of the frame that the validation rows came from.
        self._out_of_fold: bytes | None = None  # In a pickle's copy.

    def train(self, data: Data | None = None, eval_data: Data | None = None) -> Self:
        """Run the whole job, export included. The default data is that of the path keywords."""
        import pandas as pd

        source, eval_source = self._sources(data, eval_data)
        result = run_job(self._options, source, eval_source, Stopwatch())
        self._export, self._model = storage.absolute(result.export) if result else None, None
        self._job_dir = storage.absolute(result.job_dir) if result else None
        self._out_of_fold = None
        validated = source if eval_source is None else eval_source
        self._index = validated.index if isinstance(validated, pd.DataFrame) else None
        return self

    def session(self, data: Data | None = None, eval_data: Data | None = None) -> "TrainingSession":
        """Settle the columns on this data, and leave the training steps to the caller."""
        from trainer.session.session import start_session

        return start_session(self._options, *self._sources(data, eval_data))

    def evaluate(self, data: Data, *, by: str | None = None) -> "Metrics":
        """The object of `tabkiln evaluate --json`."""
        return self._loaded().evaluate(data, by=by, **self._reading())

    def predict(
        self, data: Data, *, keep_columns: str | Sequence[str] = (), reasons: int = 0
    ) -> "pd.DataFrame":
        """The columns of `tabkiln predict`."""
        model, reading = self._loaded(), self._reading()
        return model.predict(data, keep_columns=keep_columns, reasons=reasons, **reading)

    def predict_proba(self, data: Data) -> "pd.DataFrame":
        """A column for each class."""
        return self._loaded().predict_proba(data, **self._reading())

    def forecast(self, history: Data, future: Data | None = None) -> "pd.DataFrame":
        """The columns of `tabkiln forecast`."""
        return self._loaded().forecast(history, future, **self._reading())

    def explain(self, data: Data, *, keep_columns: str | Sequence[str] = ()) -> "pd.DataFrame":
        """The columns of `tabkiln explain`."""
        return self._loaded().explain(data, keep_columns=keep_columns, **self._reading())

    def drift(self, data: Data) -> "pd.DataFrame":
        """A row for each column of `tabkiln drift --json`, and a last one for the prediction."""
        return self._loaded().drift(data, **self._reading())

    def importance(self, data: Data | None = None) -> "pd.DataFrame":
        """How far the answer moves when each column takes another value, largest first."""
        return self._loaded().importance(data, **self._reading())

    def leaderboard(self) -> "pd.DataFrame":
        """The search's candidates, the ensemble's members first."""
        return self._loaded().leaderboard()

    def out_of_fold(self) -> "pd.DataFrame":
        """The columns of `predict` for the validation rows, from models that did not learn them.

        They have the index of the frame that they came from, or else their places in its table.
        A forecast's are its backtests, by series, time and step.
        """
        import pandas as pd

        model, content = self._loaded(), self._out_of_fold_file()
        if not content:
            raise InputError(
                "the job folder holds no out-of-fold predictions of this model. They were never "
                "written, or the folder is gone or has been trained again."
            )
        answers = model._typed(pd.read_parquet(io.BytesIO(content)), "prediction")
        if not model._export.schema.framing.answers_rows:
            return answers
        answers = answers.set_index("row").sort_index()
        return answers if self._index is None else answers.set_axis(self._index[answers.index])

    def export_saved_model(self, export_dir: str | os.PathLike[str]) -> str:
        """Publish the trained model as the next version in a folder, and return its path."""
        from trainer.export.publish import copy_export

        with self._model._folder() if self._model else nullcontext(self._trained()) as export:
            return copy_export(export, os.fspath(export_dir))

    def __repr__(self) -> str:
        given = self._options.model_dump(by_alias=True, exclude_unset=True)
        return f"Estimator({', '.join(f'{name}={value!r}' for name, value in given.items())})"

    def _repr_html_(self) -> str | None:
        """None makes a notebook show the `repr`."""
        return self._loaded()._repr_html_() if self._export else None

    def __getstate__(self) -> dict[str, Any]:
        """With the export and the out-of-fold predictions, if there are any."""
        try:
            self._trained()
        except InputError:
            return vars(self)
        return vars(self) | {"_model": self._loaded(), "_out_of_fold": self._out_of_fold_file()}

    def _out_of_fold_file(self) -> bytes:
        """Empty if the job wrote none, and once its folder has been trained again."""
        if self._out_of_fold is not None:
            return self._out_of_fold
        folder = JobFolder(self._options.model_copy(update={"job_dir": self._job_dir}))
        if not all(map(storage.exists, (folder.out_of_fold, folder.file("metrics.json")))):
            return b""
        if str(read_stamped(folder.file("metrics.json"))["version"]) != basename(self._trained()):
            return b""
        with storage.open_binary(folder.out_of_fold) as file:
            return file.read()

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
        if self._out_of_fold is not None:  # No worker could open a pickle's export.
            names.remove("dask_scheduler")
        return {name: getattr(self._options, name) for name in names}
