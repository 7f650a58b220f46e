"""`explain` for an export that forecasts the steps ahead of whole series."""

from collections.abc import Sequence

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from trainer.export.export import Export
from utils.errors import InputError


def is_forecast_to_explain(export: Export, future: Data | None, kept: Sequence[str]) -> bool:
    """Tell whether an export takes series, and refuse the arguments that suit only the other kind.

    `future` is the table of `--future`, and `kept` has the names of `--keep_columns`.
    """
    if export.schema.framing.answers_rows:
        if future is not None:
            raise InputError(
                f"--future is for forecasts, but {export.path} was not trained with --task_type "
                "forecasting. Leave it out."
            )
        return False
    if kept:
        raise InputError(
            "--keep_columns copies cells of the input's rows, but a forecast is of other rows. "
            "Leave it out, and join by the series and the time."
        )
    return True


def explained_forecast(
    export: Export, history: Data, future: Data | None, options: ReadOptions
) -> pa.Table:
    """Return the table of `tabkiln explain`, with a row for each series and step ahead."""
    # These need pandas and SciPy, which are slow to import and which explaining rows does without.
    from input_pipeline.framings.forecasts.explaining import StepExplainer
    from input_pipeline.framings.forecasts.forecaster import Forecaster

    explainer = StepExplainer(export.schema, export.estimates)
    return Forecaster(export.schema, options).forecast_tables(history, future, explainer)
