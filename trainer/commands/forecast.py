"""`tabkiln forecast`: write the steps ahead of each series, given its history.

A *known* column is one whose values are known in advance, such as a planned price.
"""

from collections.abc import Sequence

from input_pipeline.options import ReadOptions
from trainer.commands.inputs import read_inputs, scoring_syntax
from trainer.commands.outputs import TableOptions, require_table_format, write_output
from utils.options import Options, Texts, option


# The docstring of a group of flags is its heading in --help.
class FutureOptions(Options):
    """Forecast"""

    future: Texts = option(
        (),
        "Files with the series, time and known columns of the steps ahead, and the static "
        "columns of any new series.",
    )


class _ForecastCommandOptions(FutureOptions, TableOptions, ReadOptions):
    pass


SYNTAX = scoring_syntax("forecast", _ForecastCommandOptions)


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_inputs(SYNTAX, arguments)
    options = _ForecastCommandOptions.parse(flags)

    # These are slow to import, so --help and a wrong flag are answered first.
    from input_pipeline.framings.forecasts.forecaster import Forecaster
    from input_pipeline.reading.paths import expand
    from trainer.export.opening import open_export

    future = expand(options.future) if options.future else None
    require_table_format(options)
    export = open_export(model)
    forecaster = Forecaster(export.schema, options)
    write_output(forecaster.forecast_tables(files, future, export.prediction_columns), options)
