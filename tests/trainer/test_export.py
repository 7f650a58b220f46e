import csv
import io
import random
from pathlib import Path

import numpy as np
import pytest

from models.backends.tensorflow.ops import GraphOps
from tabkiln import Estimator, InputError, load
from tests.support import EXAMPLE, choose_all, for_target, mixed, saved, signs, stored
from trainer.export.csv_lines import split_lines
from trainer.export.description import csv_line
from trainer.export.versions import find_export, next_version
from utils.tensorflow import tf

pytestmark = pytest.mark.slow

QUICK = {"name": "linearclassifier", "train_steps": 20, "job_dir": "job"}


def cells(lines, delimiter, width):
    found = split_lines(tf.constant(lines), delimiter, width).numpy()
    return [[cell.decode() for cell in row] for row in found]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a,,c", ["a", "", "c"]),
        (",,", ["", "", ""]),
        ('12" pipe,b,', ['12" pipe', "b", ""]),
        ('a, "b,c","say ""hi"""', ["a", "b,c", 'say "hi"']),
        ('"Big" deal,"two\nlines",""', ["Big deal", "two\nlines", ""]),
    ],
)
def test_lines_split_as_files_do(line, expected):
    assert cells([line], ",", 3) == [expected]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
def test_random_lines_split_as_the_csv_module_wrote_them(delimiter):
    draw = random.Random(0)
    rows = [
        ["".join(draw.choices('ab",;\t|é', k=draw.randrange(5))) for _ in "123"] for _ in range(200)
    ]
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter, lineterminator="\n").writerows(rows)
    assert cells(written.getvalue().splitlines(), delimiter, 3) == rows
    assert cells([csv_line(row, delimiter) for row in rows], delimiter, 3) == rows


@pytest.mark.parametrize("lines", [["a,b"], ["a,b,c,d", "a,b"], ['"a,b",c'], [""]])
def test_a_wrong_cell_count_is_an_error(lines):
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs 3 cells"):
        cells(lines, ",", 3)


@pytest.mark.in_full("saved_model")
@pytest.mark.parametrize(
    "export_format",
    [
        "JSON",
        pytest.param("CSV", marks=[pytest.mark.thorough, pytest.mark.in_full("graph_optimiser")]),
    ],
)
def test_the_sample_request_works_and_the_description_is_whole(export_format):
    rows = for_target(mixed(), "churn").assign(weight=2)
    flags = {"to_drop": "age", "weight_column": "weight", "export_format": export_format}
    Estimator(target_var="churn", **QUICK, **flags).train(rows)
    export = find_export("job")
    description = stored(f"{export}/assets.extra/model.json")
    assert list(description["inputs"]) == ["ticket", "size [cm]", "colour", "shop", "seen", "note"]
    assert description["inputs"]["size [cm]"] == "size_cm"
    assert description["classes"] == ["no", "yes"]
    assert description["metrics"]["eval"] == stored("job/metrics.json")["eval"]
    assert description["versions"]["tensorflow"] == tf.__version__

    (instance,) = stored(f"{export}/assets.extra/sample_request.json")["instances"]
    module = tf.saved_model.load(export)
    inputs = {name: tf.constant(np.array([value])) for name, value in instance.items()}
    answer = module.signatures["serving_default"](**inputs)
    assert answer["probabilities"].numpy().sum() == pytest.approx(1)
    assert answer["class_ids"].dtype == tf.int64
    nothing = module.signatures["csv"](csv_row=tf.constant([], tf.string))
    assert nothing["probabilities"].shape == (0, 2)
    assert not any(
        b"T0-7" in path.read_bytes() for path in Path(export).rglob("*.*") if path.is_file()
    )


def test_an_export_that_differs_from_the_model_is_not_published(fit, monkeypatch):
    fitted = fit(signs(), name="linearclassifier", train_steps=50)
    monkeypatch.setattr(GraphOps, "activation", lambda _, name, x: tf.nn.softmax(-x))
    with pytest.raises(RuntimeError, match="differs from the trained model"):
        fitted.export()
    assert list(Path(fitted.folder.exports).iterdir()) == []


def test_versions_only_rise_and_unfinished_ones_are_passed_over():
    for name in ("9/assets.extra", "10/assets.extra", "99999999999/variables"):
        Path("export", name).mkdir(parents=True)
    for name in ("9", "10"):
        Path("export", name, "saved_model.pb").touch()
        Path("export", name, "assets.extra/model.json").write_text('{"format_version": 99}')
    assert find_export("export") == "export/10"
    assert next_version("export") == 100000000000
    with pytest.raises(InputError, match=r"model\.json has format_version 99"):
        load("export")


def test_schema_keeps_kinds_and_input_names():
    first = signs().assign(**{"zip code": [f"z{row % 4}" for row in range(300)]})
    Estimator(target_var="y", **QUICK).train(saved(first, "first.csv"))
    second = first.assign(**{"zip code": np.arange(300) % 4, "zip_code": np.arange(300) % 3})
    Estimator(target_var="y", **QUICK | {"job_dir": "next"}, schema="job/schema.json").train(second)
    columns = {column["name"]: column for column in stored("next/schema.json")["columns"]}
    assert (columns["zip code"]["kind"], columns["zip code"]["alias"]) == (
        "categorical",
        "zip_code",
    )
    assert columns["zip_code"]["alias"] == "zip_code_2"


@pytest.mark.parametrize(
    "column", ["colour", "note", pytest.param("seen", marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("name", ["ensemble", "combinedclassifier", EXAMPLE], ids=lambda x: x[-8:])
@pytest.mark.usefixtures("tiny_trees")
def test_a_table_of_one_kind_exports(fit, monkeypatch, name, column):
    """The ensemble is made to hold a member of every kind."""
    flags = {"name": name, "train_steps": 5}
    if name == "ensemble":
        flags = {"max_trials": 6}
        monkeypatch.setattr("trainer.fitting.search.ensemble.choose", choose_all)
    rows = mixed(120)[[column, "churn"]]
    fitted = fit(rows, target_var="churn", **flags)
    assert name != "ensemble" or len(fitted.outcome.model.body.probabilities.members) == 7
    fitted.export()
    answers = load(fitted.folder.exports).predict(rows)
    np.testing.assert_allclose(answers.probability_yes, fitted.predict(rows)[:, 1], atol=1e-4)
