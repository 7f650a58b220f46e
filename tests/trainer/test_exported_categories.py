"""What an export stores of categories, and how its graphs match their lookalikes."""

from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import tabkiln
from input_pipeline.column import Column
from input_pipeline.features.categorical import KnownCategories
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from input_pipeline.values import UNSEEN_CATEGORY, category_keys
from models.backends.onnx.runtime import session
from models.backends.onnx.size import onnx_bytes
from models.model import FittedModel
from tests.support import line, mixed
from trainer.export.onnx_file import _InputReader, answers_graph
from trainer.export.signatures import SignatureBuilder
from utils.errors import InputError
from utils.tensorflow import tf

COLUMNS = [
    Column(
        name="city",
        kind="categorical",
        vocabulary=["New York", "Zürich", "McLean", "Oslo", "oslo", "St Ives"],
        variants={"St Ives.": "St Ives"},
    ),
    Column(
        name="town", kind="categorical", vocabulary=["new york", "a", "A", "b"], case_matters=True
    ),
    Column(name="zip", kind="categorical", style="code", vocabulary=["01234", "777", "1.5", "1"]),
]
# Cells with their categories, or None where they stay unseen.
CELLS = {
    "city": [
        *[(text, "New York") for text in ("new york", "NEW YORK", "New  York", "New\u00a0York")],
        ("Zu\u0308rich", "Zürich"),
        ("mclean", "McLean"),
        ("St Ives.", "St Ives"),
        ("oslo", "oslo"),
        ("", ""),
        ("OSLO", None),
    ],
    "town": [("new york", "new york"), ("new  york", "new york"), ("A", "A"), ("B", None)],
    "zip": [
        *[(text, "01234") for text in ("1234", "1234.0", "01234.00")],
        *[(text, "1.5") for text in ("1.5", "1,50")],
        ("00777", "777"),
        ("1.05", None),
    ],
}
ONLY_IN_TENSORFLOW = {"city": [("nEw \t yORK", "New York")], "zip": [("0001234", "01234")]}


def onnx_reader(schema):
    reader = _InputReader(schema)
    return reader.ops.graph.model({"keys": (reader.values().categories, ["rows", "columns"])})


def keys_in_onnx(schema, cells):
    inputs = {column.alias: cells[:, place] for place, column in enumerate(schema.inputs)}
    return session(onnx_reader(schema).SerializeToString()).run(None, inputs)[0]


def keys_in_tensorflow(schema, cells):
    numbers = tf.zeros([len(cells), 0], tf.float64)
    return (
        SignatureBuilder(FittedModel(schema, None, None))
        ._read_values(numbers, tf.constant(cells))[1]
        .numpy()
    )


@pytest.mark.parametrize("keys_in", [keys_in_onnx, keys_in_tensorflow])
def test_a_graph_matches_lookalikes(keys_in):
    schema, known = Schema(rows=1, columns=COLUMNS).with_aliases(), KnownCategories.of(COLUMNS)
    further = ONLY_IN_TENSORFLOW if keys_in is keys_in_tensorflow else {}
    cases = [
        (place, text, category)
        for place, name in enumerate(CELLS)
        for text, category in CELLS[name] + further.get(name, [])
    ]
    cells = np.array([[text] * len(COLUMNS) for _, text, _ in cases], object)
    keys = known(ARRAYS, keys_in(schema, cells))
    for row, (place, text, category) in enumerate(cases):
        unseen = category is None
        expected = UNSEEN_CATEGORY if unseen else category_keys(COLUMNS[place], [category])[0]
        assert keys[row, place] == expected, text


def test_onnx_casts_no_string_since_that_follows_the_locale():
    model = onnx.shape_inference.infer_shapes(
        onnx_reader(Schema(rows=1, columns=COLUMNS).with_aliases())
    )
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    operators = {node.op_type for node in model.graph.node}
    assert "StringSplit" in operators
    assert "StringNormalizer" not in operators
    for node in model.graph.node:
        assert node.op_type != "Cast" or types[node.input[0]] != onnx.TensorProto.STRING


@pytest.mark.in_full("saved_model")
def test_no_file_of_an_export_holds_a_value_of_one_row():
    frame = line(120)
    secrets = [f"person{row}@example.org" for row in range(len(frame))]
    frame = frame.assign(
        email=[*secrets[:60], *["info@example.org"] * 60],
        alone=secrets,
        key=secrets,
        dropped=secrets,
        note=[f"write to person{row} today" for row in range(len(frame))],
    )
    estimator = tabkiln.Estimator(
        target_var="y",
        name="linearregressor",
        job_dir="job",
        train_steps=5,
        key_column="key",
        to_drop=["dropped"],
        data_type={"alone": "object"},
    )
    estimator.train(frame)
    files = {path: path.read_bytes() for path in Path("job/export").rglob("*") if path.is_file()}
    assert [path.name for path, content in files.items() if b"person" in content] == []
    holders = {path.name for path, content in files.items() if b"info@example.org" in content}
    assert {"model.json", "model.onnx", "sample_request.json"} <= holders


def test_a_search_answers_lookalikes_as_their_categories(fit):
    frame = line(120).assign(
        city=["New York", "Zürich", "Oslo"] * 40, zip=["01234", "01234", "05678", "90210"] * 30
    )
    frame["y"] += 10 * (frame.city == "New York") - 10 * (frame.city == "Zürich")
    frame["y"] += 20 * (frame.zip == "01234")
    model = tabkiln.load(fit(frame, max_trials=2).runnable())
    rows = pd.DataFrame({"a": 0.0, "b": 0.0, "city": ["New York", "Zürich"], "zip": "01234"})
    expected = model.predict(rows).prediction.tolist()
    assert expected == pytest.approx([31, 11], abs=3)
    respelled = rows.assign(city=["new\u00a0york", "Zu\u0308rich"], zip=1234)
    respelled.to_csv("rows.csv", index=False)
    for source in (respelled, "rows.csv"):
        assert model.predict(source).prediction.tolist() == expected


def test_the_size_of_an_onnx_file_is_known_beforehand(fit):
    frame = mixed(300).rename(columns={"tier": "y"}).drop(columns=["churn", "amount", "note"])
    fitted = fit(frame, name="boostedtrees", max_trials=1)
    model, rows = fitted.outcome.model, fitted.outcome.held_out.values.take(np.arange(1))
    size = answers_graph(model, model.answers(ARRAYS, rows)).ByteSize()
    assert 0.8 * size < onnx_bytes(model) < 1.5 * size


def test_a_network_too_large_for_onnx_is_refused_before_it_is_built(fit):
    with pytest.raises(InputError, match=r"3\.6 GB.*at most 2 GB.*--hidden_units"):
        fit(line(50), name="dnnregressor", hidden_units=[30_000, 30_000])
