"""The pages' templates, and writing one out."""

import inspect
import shlex
from pathlib import Path
from typing import Any

import jinja2

from input_pipeline.column import Column
from input_pipeline.values import iso_dates
from models.heads.base import Head
from utils import storage
from utils.charts import COLOURS


def write_page(path: str, name: str, **values: Any) -> None:
    page = template(name).render(**values)
    with storage.writing(path) as file:
        file.write(page.encode(errors="replace"))


def template(name: str, *heads: Head) -> jinja2.Template:
    """It may import those that lie beside the heads."""
    files = __file__, *(inspect.getfile(type(head)) for head in heads)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(file).parent for file in files]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "values": _values, "shell": shlex.quote}
    environment.globals["colours"] = COLOURS
    return environment.get_template(name)


def _number(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or "–"
    return f"{value:,.0f}" if isinstance(value, int) or 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _values(column: Column) -> str:
    if column.kind == "categorical":
        common = zip(column.vocabulary[:3], column.counts, strict=False)
        return ", ".join(f"{value[:40]} ({count:,})" for value, count in common)
    if not column.quantiles:
        return f"{column.words:g} words a cell" if column.kind == "text" else ""
    if column.kind == "datetime":
        return " to ".join(iso_dates([column.quantiles[0], column.quantiles[-1]], "s"))
    low, high, mean = map(_number, (column.quantiles[0], column.quantiles[-1], column.mean))
    return f"{low} to {high}, mean {mean}"
