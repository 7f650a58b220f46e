"""`tabkiln predict`."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from input_pipeline.options import KeepOptions, ReadOptions, ReasonOptions
from trainer.commands.running import read_arguments
from utils.options import Options, Text, option

if TYPE_CHECKING:
    import pyarrow as pa


class Output(Options):
    """Output"""

    output: Text | None = option(
        None,
        "A .csv, .jsonl or .parquet file. A * in its name gives a numbered file for each block. "
        "Default: CSV on standard output.",
    )
    escape_formulas: bool = option(
        True, "In CSV, put an apostrophe before text that a spreadsheet would run as a formula."
    )


class _Options(KeepOptions, ReasonOptions, Output, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_arguments(
        "predict", [KeepOptions, ReasonOptions, Output], arguments
    )
    options = _Options.parse(flags)
    require_output(options)

    from trainer.scoring.batch import open_for_files, predictions

    export = open_for_files(model, files, options)
    write_output(
        predictions(export, files, options, options.keep_columns, options.reasons), options
    )


def require_output(options: Output) -> None:
    """Refuse an `--output` of an unknown format, before any row is read."""
    from trainer.scoring.writers import output_format

    output_format(options.output)


def write_output(tables: Iterable["pa.Table"], options: Output) -> None:
    from trainer.scoring.writers import write_parts, write_tables

    if options.output and "*" in os.path.basename(options.output):
        write_parts(tables, options.output, escape_formulas=options.escape_formulas)
    else:
        write_tables(tables, options.output, escape_formulas=options.escape_formulas)
