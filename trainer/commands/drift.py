"""`tabkiln drift`: show how far each column of some files has moved since training."""

import json
from collections.abc import Sequence
from typing import Any

from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.options import ReadOptions
from trainer.commands.inputs import read_inputs, scoring_syntax
from trainer.commands.outputs import JsonOptions, PageOptions, require_page_libraries
from trainer.commands.printing import table_text
from utils.errors import listing

# These keep a column's line of text short.
_VALUES_IN_TEXT = 3
_CHARACTERS_PER_VALUE = 40
_NEW_COLUMNS_IN_TEXT = 20


class _DriftOptions(JsonOptions, PageOptions, RelatedOptions, ReadOptions):
    pass


SYNTAX = scoring_syntax("drift", _DriftOptions)


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_inputs(SYNTAX, arguments)
    options = _DriftOptions.parse(flags)
    require_page_libraries(options)

    from trainer.scoring.batch import open_for_files
    from trainer.scoring.drift import drift

    export = open_for_files(model, files, options)
    result = drift(export, files, options)
    print(json.dumps(result.report(), indent=1) if options.as_json else drift_text(result.report()))
    if options.output:
        from trainer.report.command_pages import write_drift

        write_drift(options.output, export, result)


def drift_text(report: dict[str, Any]) -> str:
    """Format the result of `drift`: what moved most, and then what is new."""
    columns = sorted(report["columns"], key=lambda x: (x["drifted"], x["distance"]), reverse=True)
    rows = [["", "distance", "drifted", "largest change"]]
    for column in (report["prediction"], *columns):
        if column["distance"] is not None:
            drifted = "yes" if column["drifted"] else "no"
            rows.append([column["name"], f"{column['distance']:.3f}", drifted, column["change"]])
    count = sum(column["drifted"] for column in columns)
    parts = [
        f"{count} of {len(columns)} columns drifted, in {report['rows']:,} rows.",
        table_text(rows, "  "),
    ]
    if rows := [[x["name"], _new_values_text(x)] for x in columns if x["new_values"]]:
        parts.append(f"New values, with their numbers of rows:\n{table_text(rows, '  ')}")
    if report["new_columns"]:
        names = listing(report["new_columns"], _NEW_COLUMNS_IN_TEXT)
        parts.append(f"New columns, which the model does not use: {names}")
    return "\n\n".join(parts)


def _new_values_text(column: dict[str, Any]) -> str:
    """Quote a column's commonest new values, as in `'Weekly' (160), 'Daily' (3)`."""
    texts = []
    for value, count in zip(column["new_values"], column["new_value_counts"], strict=True):
        cut = "..." if len(value) > _CHARACTERS_PER_VALUE else ""
        texts.append(f"{value[:_CHARACTERS_PER_VALUE]!r}{cut} ({count:,})")
    rest = " and more" if len(texts) > _VALUES_IN_TEXT else ""
    return ", ".join(texts[:_VALUES_IN_TEXT]) + rest
