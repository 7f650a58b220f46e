"""`tabkiln forecast`: write the steps ahead of each series, given its history.

A *known* column is one whose values are known in advance, such as a planned price.
"""

from collections.abc import Sequence

from input_pipeline.options import ReadOptions
from trainer.commands.inputs import FutureOptions, read_inputs, scoring_syntax
from trainer.commands.outputs import TableOptions, require_table_format, write_output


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
