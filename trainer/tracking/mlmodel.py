"""The files that make an export an MLflow model: `MLmodel`, its requirements and its loader.

They go beside the export's own files, which stay as they are. A *signature* here is MLflow's list
of a model's input and output columns. MLflow refuses a frame that lacks a required input, and drops
the columns that the signature does not list.
"""

import warnings
from importlib.resources import files
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec
from mlflow.types.schema import Schema as MlflowSchema

from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.forecasts.step_forecasts import naming_columns
from input_pipeline.requests.request import front_columns, with_front
from input_pipeline.schema import Schema
from trainer.export.export import Export
from trainer.scoring.loaded import Model, load
from trainer.scoring.references import reference_rows
from utils.release import ROOT

_LOADER = ROOT / "tabkiln" / "_tabkiln_pyfunc.py"
_SOURCE_ARCHIVE = "tabkiln.zip"
_PACKAGES = ("tabkiln", "trainer", "models", "input_pipeline", "utils")
# MLflow's name for each of NumPy's kinds of type. Any other output is a string.
_OUTPUT_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}
_ADVICE_ON_TABLES = (
    "MLflow gives a model only one table. To give it further ones, open it with "
    "tabkiln.load(mlflow.artifacts.download_artifacts(MODEL_URI)), and call {call}."
)


def write_mlmodel(export: str, folder: Path) -> None:
    """Write MLflow's files for the export at this path into an empty folder."""
    model = load(export)
    schema = model._export.schema
    requirements = files("trainer.tracking").joinpath("requirements-scoring.txt").read_text("utf-8")
    with warnings.catch_warnings():
        # An example would put a user's rows in the run, and the signature does not need one.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=_LOADER.stem,
            code_paths=[str(_LOADER)],
            model_config={
                "method": schema.framing.command,
                "advice": _advice_on_tables(schema),
                "source": _SOURCE_ARCHIVE,
            },
            signature=ModelSignature(_inputs(schema), _outputs(model)),
            pip_requirements=[x for x in requirements.splitlines() if not x.startswith("#")],
        )
    _archive_source(folder / _SOURCE_ARCHIVE)


def _inputs(schema: Schema) -> MlflowSchema:
    """List every column of the training table, and require those that the model needs.

    Each takes any type. With `double`, MLflow would refuse a column of int64, and with `string` one
    of numeric codes, although tabkiln reads both.
    """
    required = {column.name for column in schema.features()} - set(schema.framing.added_columns)
    required.update(schema.ordering_columns.groups_and_time, front_columns(schema, kept=()))
    return MlflowSchema(
        [ColSpec(AnyType(), name, required=name in required) for name in _input_names(schema)]
    )


def _input_names(schema: Schema) -> list[str]:
    """Return the names of all the columns that a user's table may give to the model."""
    names = dict.fromkeys([*schema.names, *schema.framing.linking_columns])
    return [name for name in names if name not in schema.framing.calendar_columns]


def _outputs(model: Model) -> MlflowSchema:
    """List the columns of the model's answers. Those copied from its input have any type."""
    schema = model._export.schema
    if schema.framing.answers_rows:
        answers = model.predict(pd.DataFrame(columns=_input_names(schema)))
        copied = len(front_columns(schema, kept=()))
    else:
        answers = _sample_forecast(model._export)
        copied = len(_forecast_front_columns(schema))
    columns = [ColSpec(AnyType(), name) for name in answers.columns[:copied]]
    for name, dtype in answers.dtypes.iloc[copied:].items():
        columns.append(ColSpec(_OUTPUT_TYPES.get(dtype.kind, "string"), name))
    return MlflowSchema(columns)


def _forecast_front_columns(schema: Schema) -> list[str]:
    """Return the columns of a history that its forecast starts with: the series and the time."""
    spec = spec_of(schema)
    return [*naming_columns(spec, with_totals=True), spec.time_column]


def _sample_forecast(export: Export) -> pd.DataFrame:
    """Make up one row with the columns of a forecast, since an empty history would be refused."""
    answers = export.prediction_columns(reference_rows(export.schema, 1))
    columns = {"step": np.array([1])} | {name: values[:1] for name, values in answers.items()}
    if spec_of(export.schema).totals:
        columns = {"level": np.array([""], object)} | columns
    front = {name: [""] for name in _forecast_front_columns(export.schema)}
    return with_front(front, columns).to_pandas()


def _advice_on_tables(schema: Schema) -> str:
    """Say how to give the model the further tables that it needs, if it needs any."""
    if schema.framing.related_names:
        return _ADVICE_ON_TABLES.format(call="predict(rows, related=...)")
    if not schema.framing.answers_rows and spec_of(schema).planned:
        return _ADVICE_ON_TABLES.format(call="forecast(history, future)")
    return ""


def _archive_source(path: Path) -> None:
    """Write tabkiln's source into a zip file, from which Python can import it.

    The requirements cannot name tabkiln itself. It is installed from a checkout, and would bring
    TensorFlow with it.
    """
    # A file in a container image may be dated 1970, which the zip format cannot store.
    with ZipFile(path, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for package in _PACKAGES:
            for file in sorted((ROOT / package).rglob("*.py")):
                archive.write(file, file.relative_to(ROOT))
