"""`tabkiln predict`: write an exported model's predictions for the rows of some files."""

from collections.abc import Sequence

from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.options import KeepOptions, ReadOptions, ReasonOptions
from trainer.commands.inputs import read_inputs, scoring_syntax
from trainer.commands.outputs import TableOptions, require_table_format, write_output


class _PredictOptions(KeepOptions, ReasonOptions, TableOptions, RelatedOptions, ReadOptions):
    pass


SYNTAX = scoring_syntax("predict", _PredictOptions)


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_inputs(SYNTAX, arguments)
    options = _PredictOptions.parse(flags)
    require_table_format(options)

    from trainer.scoring.batch import open_for_files, predictions

    export = open_for_files(model, files, options)
    tables = predictions(export, files, options, options.keep_columns, options.reasons)
    write_output(tables, options)
