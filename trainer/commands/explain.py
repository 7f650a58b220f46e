"""`tabkiln explain`: write each column's contribution to each row's prediction."""

from collections.abc import Sequence

from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.options import KeepOptions, ReadOptions
from trainer.commands.inputs import FutureOptions, read_inputs, scoring_syntax
from trainer.commands.outputs import TableOptions, require_table_format, write_output


class _ExplainOptions(KeepOptions, FutureOptions, TableOptions, RelatedOptions, ReadOptions):
    pass


SYNTAX = scoring_syntax("explain", _ExplainOptions)


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_inputs(SYNTAX, arguments)
    options = _ExplainOptions.parse(flags)
    require_table_format(options)

    from input_pipeline.reading.paths import expand
    from trainer.scoring.batch import explanations, open_for_files

    future = expand(options.future) if options.future else None
    export = open_for_files(model, files, options)
    write_output(explanations(export, files, options, options.keep_columns, future), options)
