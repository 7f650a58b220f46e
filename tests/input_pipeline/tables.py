"""Reading a table in a test, below the commands."""

from pathlib import Path

from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table


def csv_file(text, path="t.csv"):
    Path(path).write_text(text)
    return path


def profiled(data, columns=None, **reading):
    options, roles = ReadOptions.parse(reading), ColumnOptions.parse(columns or {})
    return profile(Table(data, options, Expected.from_options(roles)), options, roles)


def columns_of(data, **reading):
    return {column.name: column for column in profiled(data, **reading).schema.columns}


def cells(data, expected=None, **reading):
    """The texts of each column, row by row."""
    table = Table(data, ReadOptions.parse(reading), expected)
    blocks = list(table.map(lambda block: block.columns))
    return {x: [y for block in blocks for y in block[x].by_row().to_pylist()] for x in blocks[0]}


def to_predict(*features):
    """What `predict` expects of a table, for a model with these inputs."""
    return Expected(features, features=features, used=features, every_row=True)
