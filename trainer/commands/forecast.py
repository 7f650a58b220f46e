"""`tabkiln forecast`."""

from collections.abc import Sequence

from input_pipeline.options import ReadOptions
from trainer.commands.predict import Output, require_output, write_output
from trainer.commands.running import read_arguments
from utils.options import Options, Texts, option


class Future(Options):
    """Forecast"""

    future: Texts = option((), "Files with the series, time and known columns of the steps ahead.")


class _Options(Future, Output, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_arguments("forecast", [Future, Output], arguments)
    options = _Options.parse(flags)

    from input_pipeline.framings.forecasts.forecaster import Forecaster
    from input_pipeline.reading.paths import expand
    from trainer.export.opening import open_export

    future = expand(options.future) if options.future else None
    require_output(options)
    export = open_export(model)
    forecaster = Forecaster(export.schema, options)
    write_output([forecaster.forecast_tables(files, future, export.prediction_columns)], options)
