"""Training and the exported graph read and encode every cell alike."""

import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from input_pipeline.column import Column
from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.profiler import profile
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.values import Values, gather_values, read_cells
from models.backends.tensorflow.ops import GraphOps
from utils.tensorflow import tf

SEEDS = [
    *["", "NA", "-999", "?", "1.234", "1,234.5", "-1.5e-7", "($5.00)", "$ -", "12 %", "1 234,5"],
    *["9" * 24, "0." + "1" * 30, "1" * 25 + ".5e100", "inf", "007", "7.0", "TRUE", "no"],
    *["2021-06-25", "01/02/21", "25 June 2021", "25JUN2021:14:30:00", "6/25/2021 2:30 PM"],
    *["2021-06-25T14:30:00,5+05:30", "Fri Jun 25 14:30:00 2021", "20210625"],
    "2021-06-25T14:30-00:30",
    *["2021Q3", "Q1-2020", "2021-W05-3", "2021M07", "Jan-92", "2021-06-25 14:30:00 EST", "1.5 kg"],
    *["14:30", "2:30:05.5 PM", "-1 days +23:00:00", "Fri Jun 25 14:30:00 CEST 2021", "1,5kg"],
    *["45352", "45352.4375", "\uff11.\uff15"],
    *["Win £5 now!", "ΟΔΟΣ İstanbul STRAẞE", "東京 🙂", "two\r\nlines", "long " * 300],
]


def random_cells(seed, count=1500):
    """Typical cells with up to two characters inserted, replaced or removed."""
    draw, cells = random.Random(seed), list(SEEDS)
    for cell in draw.choices(SEEDS, k=count):
        for _ in range(draw.randrange(3)):
            place = draw.randint(0, len(cell))
            new = draw.choice(["", *"0123456789.,-+/: eE%€(aTZé"])
            cell = cell[:place] + new + cell[place + draw.randrange(2) :]
        cells.append(cell.strip())
    return cells


@pytest.mark.parametrize(
    ("rule", "date_format"),
    [
        ({"kind": "numeric"}, None),
        ({"kind": "numeric", "decimal": ","}, None),
        ({"kind": "numeric", "unit": "kg"}, None),
        ({"kind": "numeric", "unit": ":"}, None),
        ({"kind": "numeric", "unit": ":", "minutes_first": True}, None),
        ({"kind": "numeric", "currency": "USD", "percent": "fractions"}, None),
        ({"kind": "datetime"}, None),
        ({"kind": "datetime", "day_first": True, "first_year": 1920, "unit": "IST"}, None),
        ({"kind": "datetime"}, "%Y%m%d"),
        ({"kind": "categorical"}, None),
        ({"kind": "categorical", "style": "boolean"}, None),
        ({"kind": "categorical", "style": "code"}, None),
        ({"kind": "text"}, None),
    ],
    ids=str,
)
def test_cells(rule, date_format):
    column, cells = Column(name="x", **rule), random_cells(str(rule))
    schema = Schema(rows=1, columns=[column], na_values=["-999", "?"], date_format=date_format)
    graph = tf.function(lambda text: read_cells(GraphOps(), text, column, schema), autograph=False)
    found = graph(tf.constant(cells)).numpy()
    expected = read_cells(ARRAYS, pa.array(cells), column, schema)
    if column.kind == "text":
        assert [text.decode() for text in found] == expected.to_pylist()
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "needs",
    [Needs(), Needs(buckets=True, crosses=True), Needs(flat_text=True, flat_categories=True)],
)
@pytest.mark.parametrize("kept", [["x", "day", "colour", "code", "note"], ["x"], ["colour"]])
def test_encoder(needs, kept):
    draw, rows = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "x": np.where(draw.random(rows) < 0.1, np.nan, draw.normal(size=rows).round(2)),
            "day": pd.to_datetime(draw.integers(10**9, 2 * 10**9, rows), unit="s"),
            "colour": draw.choice(["red", "blue", ""], rows),
            "code": draw.choice([f"0{number}" for number in range(60)], rows),
            "note": [" ".join(draw.choice(SEEDS[:-1], 3)) for _ in range(rows)],
        }
    )[kept]
    schema = profile(Table(frame, ReadOptions()), ReadOptions(), ColumnOptions()).schema
    assert len(schema.features()) == len(kept)
    odd = random_cells(1, 100)

    def read(column):
        cells = [str(cell) for cell in frame[column.name]] + odd
        return read_cells(ARRAYS, pa.array(cells), column, schema)

    values = gather_values(schema, rows + len(odd), read)
    encoder, ops = Encoder.of(schema, needs), GraphOps()
    graph = tf.function(lambda *arrays: encoder(Inputs(ops, Values(*arrays))), autograph=False)
    texts = [tf.constant(text.to_pylist()) for text in values.texts]
    found = graph(tf.constant(values.numbers), tf.constant(values.categories), texts)
    for name, expected in encoder.arrays(values).items():
        assert expected.shape == (len(values), encoder.widths[name])
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(found[name].numpy(), expected, atol=1e-6, strict=True)
