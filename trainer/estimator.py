"""`Estimator`: training from Python, and using the model that results."""

import io
import os
from collections.abc import Mapping, Sequence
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
from utils.options import lists_keywords
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    import pandas as pd

    from trainer.scoring.loaded import Metrics, Model
    from trainer.session.session import TrainingSession

# Each related table's data, by its name. Only a model of related tables needs any.
Related = Mapping[str, Any] | None


class Estimator:
    """Trains a model on a table and exports it, as `tabkiln train` does.

    Data is a path, a list of paths, a pandas or Dask frame, or an Arrow stream such as a Polars
    frame. The methods that use the model read files by the estimator's own reading
    keywords, such as `delimiter`. A pickle of a trained estimator holds the whole export.

    Args:
        **flags: The flags of `tabkiln train`, such as `target_var`, `time_limit` and `job_dir`.
            `config` names a file of them. With the `job_dir` of a finished job, the estimator has
            that job's model without any training.

    Raises:
        InputError: If a keyword or the data is at fault, here or in any method.

    Example:
        estimator = Estimator(target_var="species", time_limit=30).train("penguins.csv")
        estimator.predict("new_penguins.csv")
    """

    @lists_keywords
    def __init__(self, **flags: Unpack[TrainKeywords]) -> None:
        self._options = TrainOptions.parse(with_config(dict(flags)))
        self._export: str | None = None  # The path of the trained model.
        self._model: Model | None = None
        self._job_dir = self._options.job_dir
        self._index: pd.Index | None = None  # Of the frame that the validation rows came from.
        self._out_of_fold: bytes | None = None  # The file's content, in an unpickled estimator.

    def train(self, data: Data | None = None, eval_data: Data | None = None) -> Self:
        """Run the whole job: profile, train, evaluate and export.

        If `job_dir` holds earlier work on the same job, it is resumed.

        Args:
            data: The training rows, with their target. Default: the keyword `train_csv_path`.
            eval_data: The validation rows. Default: `eval_csv_path`, or else a split of `data`.

        Returns:
            The estimator itself.
        """
        import pandas as pd

        source, eval_source = self._sources(data, eval_data)
        result = run_job(self._options, source, eval_source, Stopwatch())
        self._export = storage.absolute(result.export) if result else None
        self._job_dir = storage.absolute(result.job_dir) if result else None
        self._model = self._out_of_fold = None
        validated = source if eval_source is None else eval_source
        self._index = validated.index if isinstance(validated, pd.DataFrame) else None
        return self

    def session(self, data: Data | None = None, eval_data: Data | None = None) -> "TrainingSession":
        """Start training a network step by step. The keyword `name` must choose one.

        Args:
            data: The rows that fix the columns' kinds and the classes. Default: as in `train`.
            eval_data: The rows that intervals and decisions are fitted on. Default: as in `train`.

        Returns:
            A `TrainingSession`, whose help has an example.
        """
        from trainer.session.session import start_session

        return start_session(self._options, *self._sources(data, eval_data))

    def evaluate(
        self,
        data: Data,
        *,
        by: str | None = None,
        origins: int | None = None,
        related: Related = None,
    ) -> "Metrics":
        """Score the model on labelled rows.

        Args:
            data: The rows, with their target.
            by: A column, each of whose values is also scored by itself.
            origins: For a forecast, from how many points each series is backtested, a horizon
                apart. Default: 1.
            related: Each related table's data, by its name.

        Returns:
            The scores by name, as `tabkiln evaluate --json` prints them.
        """
        return self._loaded().evaluate(
            data, by=by, origins=origins, related=related, **self._reading()
        )

    def predict(
        self,
        data: Data,
        *,
        keep_columns: str | Sequence[str] = (),
        reasons: int = 0,
        related: Related = None,
    ) -> "pd.DataFrame":
        """Predict the target of each row.

        Args:
            data: The rows. They need no target.
            keep_columns: Columns of `data` to copy in front of the predictions.
            reasons: How many of the columns with the largest contributions to name for each row.
            related: Each related table's data, by its name.

        Returns:
            The columns of `tabkiln predict`, such as `prediction`, with a pandas frame's index.
        """
        model, reading = self._loaded(), self._reading()
        return model.predict(
            data, keep_columns=keep_columns, reasons=reasons, related=related, **reading
        )

    def predict_proba(self, data: Data, *, related: Related = None) -> "pd.DataFrame":
        """Return each row's probability of each class, in a column under the class's label."""
        return self._loaded().predict_proba(data, related=related, **self._reading())

    def forecast(self, history: Data, future: Data | None = None) -> "pd.DataFrame":
        """Forecast the steps ahead of each series, with a model of `task_type="forecasting"`.

        Args:
            history: The series' rows up to now.
            future: The series, time and `known_columns` of the steps ahead. Those are the columns
                whose values are known in advance, such as a planned price.

        Returns:
            The columns of `tabkiln forecast`, with a row for each series and step.
        """
        return self._loaded().forecast(history, future, **self._reading())

    def explain(
        self,
        data: Data,
        *,
        keep_columns: str | Sequence[str] = (),
        future: Data | None = None,
        related: Related = None,
    ) -> "pd.DataFrame":
        """Say how much each column contributes to each row's prediction, as Shapley values.

        Args:
            data: The rows, which need no target. For a forecast, the series' history.
            keep_columns: Columns of `data` to copy in front of the contributions.
            future: For a forecast, the known columns of the steps ahead, as in `forecast`.
            related: Each related table's data, by its name.

        Returns:
            The columns of `tabkiln explain`, with a pandas frame's index. A forecast has a row for
            each series and step instead.
        """
        return self._loaded().explain(
            data, keep_columns=keep_columns, future=future, related=related, **self._reading()
        )

    def drift(self, data: Data, *, related: Related = None) -> "pd.DataFrame":
        """Measure how far new rows have moved from the training rows.

        Returns:
            A row for each column, as in `tabkiln drift --json`, and a last one for the prediction.
        """
        return self._loaded().drift(data, related=related, **self._reading())

    def importance(self, data: Data | None = None, *, related: Related = None) -> "pd.DataFrame":
        """Measure how much worse the model scores when each column's values are shuffled.

        Without labels, it is how far the prediction moves instead.

        Args:
            data: The rows to measure on. Default: the result for validation rows, as in the report.
            related: Each related table's data, by its name.

        Returns:
            A row for each column, the most important first.
        """
        return self._loaded().importance(data, related=related, **self._reading())

    def leaderboard(self) -> "pd.DataFrame":
        """Return a row for each candidate of the search, the ensemble's members first."""
        return self._loaded().leaderboard()

    def out_of_fold(self) -> "pd.DataFrame":
        """Return predictions for the validation rows, from models that did not learn those rows.

        Returns:
            The columns of `predict`, with the index of the frame that the rows came from, or else
            their positions in the table. A forecast's are its backtests, by series, time and step.
        """
        import pandas as pd

        model, content = self._loaded(), self._out_of_fold_file()
        if not content:
            raise InputError(
                "the job folder holds no out-of-fold predictions of this model. They were never "
                "written, or the folder is gone or has been trained again."
            )
        answers = model._with_typed_labels(pd.read_parquet(io.BytesIO(content)), "prediction")
        if not model._export.schema.framing.answers_rows:  # Backtests match no row of the table.
            return answers
        answers = answers.set_index("row").sort_index()
        return answers if self._index is None else answers.set_axis(self._index[answers.index])

    def export_saved_model(self, export_dir: str | os.PathLike[str]) -> str:
        """Publish the trained model as the next version in a folder.

        Args:
            export_dir: The folder of versions, local or in a bucket.

        Returns:
            The path of the new version, for `tabkiln.load` or `tabkiln serve`.
        """
        from trainer.export.publish import copy_export

        with self._model._folder() if self._model else nullcontext(self._export_path()) as export:
            return copy_export(export, os.fspath(export_dir))

    def __repr__(self) -> str:
        flags = self._options.model_dump(by_alias=True, exclude_unset=True)
        return f"Estimator({', '.join(f'{name}={value!r}' for name, value in flags.items())})"

    def _repr_html_(self) -> str | None:
        """Return the model's summary for a notebook. Before training, None shows the `repr`."""
        return self._loaded()._repr_html_() if self._export else None

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with the export and the out-of-fold predictions, if any."""
        try:
            self._export_path()
        except InputError:
            return vars(self)
        # Frames of related rows are training data, which a model's pickle must not hold.
        related = {
            x: y.model_copy(update={"data": y.paths}) for x, y in self._options.related.items()
        }
        return vars(self) | {
            "_options": self._options.model_copy(update={"related": related}),
            "_model": self._loaded(),
            "_out_of_fold": self._out_of_fold_file(),
        }

    def _out_of_fold_file(self) -> bytes:
        """Return this model's file of out-of-fold predictions, or no bytes if there is none."""
        if self._out_of_fold is not None:
            return self._out_of_fold
        folder = JobFolder(self._options.model_copy(update={"job_dir": self._job_dir}))
        if not storage.exists(folder.out_of_fold):
            return b""
        if str(folder.exported_version()) != basename(self._export_path()):
            return b""  # The folder has been trained again.
        with storage.open_binary(folder.out_of_fold) as file:
            return file.read()

    def _sources(self, data: Any, eval_data: Any) -> tuple[Any, Any]:
        """Return the training and validation data: the arguments, or else the path keywords."""
        options = self._options
        if data is None and not options.train_csv_path:
            raise InputError("there is nothing to train on. Pass data, or set train_csv_path.")
        if eval_data is not None and options.split_column:
            raise InputError("Give eval_data or split_column, not both.")
        source = options.train_csv_path if data is None else data
        return source, (options.eval_csv_path or None) if eval_data is None else eval_data

    def _export_path(self) -> str:
        """Return the export of the last `train`, or else the one that the job folder holds."""
        folder = JobFolder(self._options)
        if self._export is None and folder.path and (version := folder.exported_version()):
            self._export = storage.join(folder.exports, str(version))
        if self._export is None:
            raise InputError("this Estimator has no model yet. Call train() first.")
        return self._export

    def _loaded(self) -> "Model":
        from trainer.scoring.loaded import load

        self._model = self._model or load(self._export_path())
        return self._model

    def _reading(self) -> dict[str, Any]:
        """Return the keywords that say how files are read, for the model's methods.

        `column_names` is not among them, since the export remembers a headerless file's names.
        """
        names = ReadOptions.model_fields.keys() - {"column_names"}
        # An unpickled estimator holds its export itself, where no Dask worker could open it.
        if self._out_of_fold is not None:
            names.remove("dask_scheduler")
        return {name: getattr(self._options, name) for name in names}
