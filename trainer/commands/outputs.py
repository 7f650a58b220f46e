"""The three forms of a command's result, each with its flags: JSON, a table, and a web page."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from utils.errors import require_trainer
from utils.options import Options, Text, option

if TYPE_CHECKING:
    import pyarrow as pa


class JsonOptions(Options):
    """JSON"""

    as_json: bool = option(False, "Print one JSON object.", alias="json")


class TableOptions(Options):
    """Output"""

    output: Text | None = option(
        None,
        "A .csv, .jsonl or .parquet file. A * in its name gives a numbered file for each block. "
        "Default: CSV on standard output.",
    )
    escape_formulas: bool = option(
        True, "In CSV, put an apostrophe before text that a spreadsheet would run as a formula."
    )


def require_table_format(options: TableOptions) -> None:
    """Refuse an `--output` of an unknown format, before any row is read."""
    from trainer.scoring.writers import output_format

    output_format(options.output)


def write_output(tables: Iterable["pa.Table"], options: TableOptions) -> None:
    """Write a result to `--output`, or to standard output. Each table is one block of its rows."""
    from trainer.scoring.writers import write_parts, write_tables

    if options.output and "*" in os.path.basename(options.output):
        write_parts(tables, options.output, escape_formulas=options.escape_formulas)
    else:
        write_tables(tables, options.output, escape_formulas=options.escape_formulas)


def _html_path(path: str) -> str:
    if not path.lower().endswith((".html", ".htm")):
        raise ValueError("End the name with .html. For JSON, pass --json and redirect the output.")
    return path


class PageOptions(Options):
    """Page"""

    output: Annotated[Text, AfterValidator(_html_path)] | None = option(
        None, "Also write a page with charts to this .html file."
    )


def require_page_libraries(options: PageOptions) -> None:
    """Refuse a page that this install cannot draw, before any row is read."""
    if options.output:
        require_trainer("a page with charts", ["jinja2", "matplotlib"])
