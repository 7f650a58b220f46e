"""`tabkiln predict`."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from input_pipeline.options import KeepOptions, ReadOptions
from trainer.commands.flags import Parser
from utils.errors import InputError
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


class _Options(KeepOptions, Output, ReadOptions):
    pass


def read_arguments(
    command: str, groups: Sequence[type[Options]], arguments: Sequence[str]
) -> tuple[str, list[str], dict[str, Any]]:
    """The export, the files and the flags of a command that runs a model."""
    parser = Parser(command, [*groups, ReadOptions], "MODEL PATH... [FLAGS]")
    parser.add_argument("model", metavar="MODEL", help="A SavedModel folder, or an export folder.")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Files, folders or globs.")
    flags = parser.read(arguments)

    from input_pipeline.reading.paths import expand
    from trainer.export.versions import find_export

    find_export(model := flags.pop("model"))
    return model, expand(flags.pop("paths")), flags


def run(arguments: Sequence[str]) -> None:
    write_answers("predict", arguments)


def write_answers(command: str, arguments: Sequence[str]) -> None:
    """Of `predict`, or of `explain`."""
    model, files, flags = read_arguments(command, [KeepOptions, Output], arguments)
    options = _Options.parse(flags)

    require_output(options, files)

    from trainer.scoring.batch import open_for_files, predictions
    from trainer.scoring.shapley import explanations

    answers = explanations if command == "explain" else predictions
    write_output(
        answers(open_for_files(model, files, options), files, options, options.keep_columns),
        options,
    )


def require_output(options: Output, inputs: Sequence[str]) -> None:
    """That it has a known format, and would replace none of the inputs."""
    from trainer.scoring.writers import output_format
    from utils.storage import absolute

    output_format(options.output)
    if options.output and absolute(options.output) in map(absolute, inputs):
        raise InputError(f"--output {options.output} is also an input. Name another file.")


def write_output(tables: Iterable["pa.Table"], options: Output) -> None:
    from trainer.scoring.writers import write_parts, write_tables

    if options.output and "*" in os.path.basename(options.output):
        write_parts(tables, options.output, escape_formulas=options.escape_formulas)
    else:
        write_tables(tables, options.output, escape_formulas=options.escape_formulas)
