"""`tabkiln explain`."""

from collections.abc import Sequence

from input_pipeline.options import KeepOptions, ReadOptions
from trainer.commands.predict import Output, require_output, write_output
from trainer.commands.running import read_arguments


class _Options(KeepOptions, Output, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_arguments("explain", [KeepOptions, Output], arguments)
    options = _Options.parse(flags)
    require_output(options)

    from trainer.scoring.batch import explanations, open_for_files

    export = open_for_files(model, files, options)
    write_output(explanations(export, files, options, options.keep_columns), options)
