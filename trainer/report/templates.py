"""Loading the pages' Jinja templates, with the filters that they use, and writing a page."""

import inspect
import math
import shlex
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from input_pipeline.column import Column
from input_pipeline.values import iso_dates
from models.heads.base import Head
from models.heads.evaluation import RATES, baselines_in, rate_text
from utils import storage
from utils.charts import COLOURS

_ROUNDING_ERROR = 1e-15  # Such as the r2 of a constant, which is really 0.
_CATEGORIES_SHOWN = 3
_MAX_CATEGORY_CHARACTERS = 40


def write_page(path: str, name: str, **values: Any) -> None:
    """Render the template with this name from these values, and write it to `path`."""
    page = template(name).render(**values)
    with storage.writing(path) as file:
        file.write(page.encode(errors="replace"))


def template(name: str, *heads: Head) -> jinja2.Template:
    """Load a template of this folder. It may import the templates in the folders of the heads.

    A head is the part of a model that is specific to its task, such as classification.
    """
    files = __file__, *(inspect.getfile(type(head)) for head in heads)
    return _environment(*(Path(file).parent for file in files)).get_template(name)


@cache
def _environment(*folders: Path) -> jinja2.Environment:
    """Return the environment for these folders' templates, which compiles each only once."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _format_number,
        "percent": _format_percent,
        "of_100": _format_of_100,
        "rate": rate_text,
        "values": _describe_values,
        "shell": shlex.quote,
    }
    environment.globals |= {"colours": COLOURS, "rates": RATES, "baselines_in": baselines_in}
    return environment


def _format_number(value: Any) -> str:
    """Format a table's cell: whole and large numbers in full, and others to 4 digits."""
    if value is None or isinstance(value, str):
        return value or "–"
    if abs(value) < _ROUNDING_ERROR:
        return "0"
    return f"{value:,.0f}" if isinstance(value, int) or 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _format_percent(share: float | None) -> str:
    """Format a share in whole percent, or more finely where that would round it to 0 or to 100."""
    if share is None or math.isnan(share):
        return "–"
    percent = 100 * share
    nearest_end = min(abs(percent), abs(100 - percent))
    if 0 < nearest_end < 1:
        decimals = min(4, -math.floor(math.log10(nearest_end)))
        return f"{round(percent, decimals):.7g}%"
    return f"{percent:,.0f}%"


def _format_of_100(share: float | None) -> str:
    """Format a share as a count, such as "48 of 100"."""
    return _format_percent(share).removesuffix("%") + " of 100"


def _describe_values(column: Column) -> str:
    """Describe a column's values: its commonest categories, its range, or its texts' length."""
    if column.kind == "categorical":
        common = zip(column.vocabulary[:_CATEGORIES_SHOWN], column.counts, strict=False)
        return ", ".join(f"{name[:_MAX_CATEGORY_CHARACTERS]} ({rows:,})" for name, rows in common)
    if not column.quantiles:
        return f"{column.words:g} words a cell" if column.kind == "text" else ""
    if column.kind == "datetime":
        return " to ".join(iso_dates([column.quantiles[0], column.quantiles[-1]], "s"))
    low, high, mean = map(_format_number, (column.quantiles[0], column.quantiles[-1], column.mean))
    return f"{low} to {high}, mean {mean}"
