"""What `explain` and `evaluate` do only for an export that forecasts whole series.

An export is a saved model. A history is a table of the series' past rows, and a future is one of
the values that are known for the steps ahead, such as planned prices.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from trainer.export.export import Export
from utils.errors import InputError

if TYPE_CHECKING:
    from models.heads.forecasting.level_scores import LevelScores


def is_forecast_to_explain(export: Export, future: Data | None, kept: Sequence[str]) -> bool:
    """Tell whether an export forecasts series, rather than predicting each row of a table.

    `future` is the table of `--future`, which is refused for an export that predicts rows. `kept`
    has the names of `--keep_columns`, which are refused for one that forecasts.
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
) -> Iterator[pa.Table]:
    """Yield the tables of `tabkiln explain`, with a row for each series and step ahead."""
    # These need pandas and SciPy, which are slow to import and which explaining rows does without.
    from input_pipeline.framings.forecasts.explaining import StepExplainer
    from input_pipeline.framings.forecasts.forecaster import Forecaster

    explainer = StepExplainer(export.schema, export.estimates)
    forecaster = Forecaster(export.schema, options)
    return forecaster.forecast_tables(history, future, explainer, with_totals=False)


def level_scores(export: Export) -> "LevelScores | None":
    """Return the scorer of an export's totals, or None if it was trained without `--totals`."""
    if not export.schema.framing.has_totals:
        return None
    from models.heads.forecasting.level_scores import LevelScores

    return LevelScores(export.schema)
