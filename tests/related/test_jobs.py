"""Jobs with related tables, from the command and from Python, and every use of their exports."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import tabkiln
from input_pipeline.framings.related import choosing
from tests.related.shop import CHURN_LINKS, assert_same, churn, derived_by_sql, related
from tests.support import loaded, saved, server, stored
from trainer.commands.main import main
from trainer.job.options import TrainOptions
from trainer.vertex.staging import Staging
from utils.errors import InputError

NEW = churn(120, seed=1)
NEW_TABLES = {name: NEW[name] for name in CHURN_LINKS}


def write(tables, folder="."):
    """Save the tables, and return the arguments that name them when scoring."""
    paths = {name: saved(frame, f"{folder}/{name}.csv") for name, frame in tables.items()}
    return [paths["main"], *(f"--related={x}={paths[x]}" for x in tables if x != "main")]


def training_arguments(folder):
    return [
        *("train", "--train_csv_path", f"{folder}/main.csv", "--target_var", "y"),
        *("--time_column", "date", "--max_trials", "1", "--job-dir", f"{folder}/job"),
        *("--related", f"orders={folder}/orders.csv", "key=customer_id", "time=ordered_at"),
        *("--related", f"products={folder}/products.csv", "key=product_id", "parent=orders"),
        *("--related", f"homes={folder}/homes.csv", "key=customer_id"),
    ]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write(churn(), folder)
    assert main(training_arguments(folder)) == 0
    return folder / "job"


@pytest.fixture(scope="module")
def expected(job):
    return tabkiln.load(job).predict(NEW["main"], related=NEW_TABLES)


def data_of(tables, links=CHURN_LINKS, **flags):
    flags = {"time_column": "date", "related": related(tables, links)} | flags
    return loaded(tables["main"], **flags)


def test_the_model_learns_from_a_lookup_under_events_and_names_it(job, expected, command):
    assert (expected.prediction == NEW["main"].y).mean() > 0.9
    best = tabkiln.load(job).importance().index[0]
    assert best.startswith("orders: ") and ("products: group" in best or "product_id" in best)
    assert f"contribution_{best}" in command("explain", job, *write(NEW)).out
    assert "derived from the related tables" in (job / "report.html").read_text()
    assert sum("noise" in x["name"] for x in stored(job / "schema.json")["columns"]) < 4


def test_the_features_equal_the_exports_sql_and_can_be_scored_alone(job, expected, command):
    assert command("features", job, *write(NEW), "--output", "features.csv").status == 0
    features = pd.read_csv("features.csv")
    (query,) = job.glob("export/*/assets.extra/features.sql")
    by_sql = derived_by_sql(None, NEW, query.read_text())
    assert_same(by_sql, features.drop(columns="date"))
    pd.testing.assert_frame_equal(tabkiln.load(job).predict("features.csv"), expected)
    pd.testing.assert_frame_equal(tabkiln.load(job).predict(by_sql), expected)


def test_small_blocks_and_other_formats_give_the_same_answers(job, expected, command):
    arguments = write(NEW)
    NEW["orders"].to_csv("orders.csv", sep=";", decimal=",", index=False)
    with pd.ExcelWriter("book.xlsx") as book:
        NEW["products"].to_excel(book, sheet_name="Products", index=False)
        NEW["homes"].to_excel(book, sheet_name="Homes", index=False)
    sheets = [
        "--related",
        "homes=book.xlsx",
        "sheet=Homes",
        "--related",
        "products=book.xlsx",
        "sheet=Products",
    ]
    ran = command(
        "predict", job, *sheets, *arguments[:2], "--block_size", 3000, "--output", "p.csv"
    )
    assert ran.status == 0, ran.err
    assert np.allclose(pd.read_csv("p.csv").probability_yes, expected.probability_yes)


def test_scoring_refuses_by_name(job, command):
    arguments = write(NEW)

    def error(*more):
        ran = command("predict", job, *more)
        assert ran.status == 2
        return ran.err

    assert "needs the related table(s) 'orders'" in error(arguments[0], *arguments[2:])
    assert "was trained with key=customer_id" in error(*arguments, "key=rooms")
    assert "is also an input" in error(*arguments, "--output", "orders.csv")
    saved(pd.concat([NEW["homes"], NEW["homes"].assign(rooms=9)]), "homes.csv")
    assert "'homes' has different rows with the same 'customer_id'" in error(*arguments)
    saved(NEW["homes"].assign(customer_id="C" + NEW["homes"].customer_id.astype(str)), "homes.csv")
    assert "--related homes: the key 'customer_id' matches almost nothing" in error(*arguments)
    saved(NEW["orders"].drop(columns="ordered_at"), "orders.csv")
    assert "orders.csv has no column 'ordered_at'" in error(*arguments)
    write(NEW | {"main": NEW["main"].assign(date=NEW["main"].date.shift())})
    assert "main.csv, line 2: the column 'date'" in error(*arguments)


def test_evaluate_compare_drift_and_profile_take_the_tables(job, command, fit):
    arguments = write(NEW)
    assert json.loads(command("evaluate", job, *arguments, "--json").out)["accuracy"] > 0.9
    flat = fit(churn()["main"], name="linearclassifier", train_steps=5).runnable()
    assert (
        json.loads(command("compare", flat, job, *arguments, "--json").out)["verdict"] == "better"
    )
    saved(NEW["homes"].assign(rooms=None), "homes.csv")
    assert "'homes', drift: 100% of the cells of 'rooms'" in command("predict", job, *arguments).err
    saved(NEW["homes"].assign(rooms=20), "homes.csv")
    columns = json.loads(command("drift", job, *arguments, "--json").out)["columns"]
    drifted = {column["name"]: column["drifted"] for column in columns}
    assert drifted["homes.rooms"] and drifted["homes: rooms"] and not drifted["orders.ordered_at"]
    profile = json.loads(command("profile", *arguments, "--json").out)["related"]
    assert profile["products"]["rows"] == 4 and len(profile["orders"]["columns"]) == 5


def test_a_job_is_finished_for_the_same_related_rows_and_refused_for_others(job, command):
    arguments, orders = training_arguments(job.parent), churn()["orders"]
    saved(orders[::-1], job.parent / "orders.csv")
    assert "already finished" in command(*arguments).err
    saved(orders.assign(noise=orders.noise.shift()), job.parent / "orders.csv")
    assert "holds a job on different data" in command(*arguments).err


def instances_of(tables):
    tables = {
        name: json.loads(x.to_json(orient="records", date_format="iso"))
        for name, x in tables.items()
    }
    return [
        {"customer_id": row["customer_id"], "date": row["date"], "products": tables["products"]}
        | {
            x: [y for y in tables[x] if y["customer_id"] == row["customer_id"]]
            for x in ("orders", "homes")
        }
        for row in tables["main"]
    ]


def test_the_server_answers_as_predict_does(job, expected):
    instances = instances_of(NEW)
    with server(job) as client:

        def post(*instances, route="/predict"):
            return client.post(route, json={"instances": instances}).json()

        def chances(*instances):
            return [x["probabilities"][1] for x in post(*instances)["predictions"]]

        assert np.allclose(chances(*instances), expected.probability_yes)
        # One instance never sees another's rows, and its own need not repeat its key.
        loyal = instances[expected.probability_yes.argmin()]
        keyless = [{x: y for x, y in row.items() if x != "customer_id"} for row in loyal["orders"]]
        first, without, implied = chances(
            loyal, loyal | {"orders": []}, loyal | {"orders": keyless}
        )
        assert first == implied < 0.5 < without
        assert "orders: count" in post(loyal, route="/explain")["explanations"][0]["contributions"]
        untimed = loyal | {"orders": [*keyless, {"ordered_at": None}]}
        assert post(untimed)["left_out_rows"] == {"orders": 1}
        faults = {
            "instance 0 lacks the related table 'homes'": {
                x: loyal[x] for x in loyal if x != "homes"
            },
            "needs the related table(s) 'orders'": {"customer_id": 1, "date": "2024-03-01"},
            "'orders' must be a list": loyal | {"orders": 7},
            "row 1 of 'orders', column 'ordered_at'": loyal
            | {"orders": [keyless[0], {"ordered_at": "soon"}]},
            "has no 'ordered_at'": loyal | {"orders": [{"amount": 1}]},
            "Each row needs a time": loyal | {"date": None},
        }
        for message, instance in faults.items():
            assert message in post(instance)["error"]
        as_csv = client.post(
            "/predict",
            content="customer_id,date\n1,2024-03-01",
            headers={"content-type": "text/csv"},
        )
        assert "needs the related table(s)" in as_csv.json()["error"]
        route = client.get("/openapi.json").json()["paths"]["/predict"]["post"]
        example = route["requestBody"]["content"]["application/json"]["example"]
        assert list(client.post("/predict?strict=true", json=example).json()) == ["predictions"]


@pytest.mark.in_full("saved_model")
def test_an_estimator_takes_frames_and_stores_none_of_their_rows():
    tables = churn(150)
    tables["homes"] = tables["homes"].assign(
        mail=[f"user{x}@example.org" for x in range(150)], built=tables["main"].date[::-1].values
    )
    estimator = tabkiln.Estimator(
        target_var="y", time_column="date", name="linearclassifier", train_steps=5, job_dir="job",
        related=related(tables, CHURN_LINKS),
    )  # fmt: skip
    tables = {"main": tables.pop("main"), "related": tables}
    answers = estimator.train(tables["main"]).predict(tables["main"], related=tables["related"])
    content = pickle.dumps(estimator)
    assert b"user7@" not in content and "user7@" not in Path("job/config.json").read_text()
    assert pickle.loads(content).predict(tables["main"], related=tables["related"]).equals(answers)
    with pytest.raises(InputError, match="needs the related table"):
        estimator.predict(tables["main"])


@pytest.mark.parametrize(
    ("flags", "one_date", "by"),
    [({}, False, "time"), ({}, True, "chance"), ({"group_column": "town"}, True, "group")],
)
def test_no_row_that_chose_the_columns_validates(flags, one_date, by, monkeypatch):
    tables, choosers = churn(200), []
    tables["main"]["town"] = [f"town {row % 20}" for row in range(200)]
    if one_date:
        tables["main"]["date"] = "2024-04-01"
    monkeypatch.setattr(choosing, "useful_columns", lambda _, rows, __: choosers.append(rows) or [])
    plan = data_of(tables, **flags).plan
    assert plan.by == by and len(plan.validation) >= 40 and len(choosers[0]) >= 80
    assert not np.isin(choosers[0].sources, plan.validation.sources).any()


def test_later_related_rows_do_not_change_what_training_sees():
    tables = churn(150)
    before = data_of(tables)
    later = churn(600)["orders"].assign(product_id=2)
    later["ordered_at"] += tables["main"].date.max() - later.ordered_at.min()
    after = data_of(tables | {"orders": pd.concat([later, tables["orders"]])})
    assert before.facts["digest"] == after.facts["digest"]


@pytest.mark.parametrize(
    "flags",
    [
        {"target_var": "spent"},
        {"target_var": "tier"},
        {"target_var": ["y", "spent"]},
        {"target_var": None, "task_type": "clustering"},
    ],
)
def test_every_kind_of_target_gets_derived_columns(flags):
    tables = churn(200)
    orders, rows = tables["orders"], tables["main"]
    spent = rows.customer_id.map(orders.groupby("customer_id").amount.max()).fillna(0)
    tables["main"] = rows.assign(
        spent=spent, tier=pd.qcut(spent, 3, ["a", "b", "c"]), date="2025-01-01"
    )
    dropped = list({"y", "spent", "tier"} - set(np.ravel(flags["target_var"])))
    assert "orders: max amount" in data_of(tables, to_drop=dropped, **flags).schema.names


def test_flags_may_name_derived_columns_and_a_key_alone_is_enough():
    tables = churn(100)
    tables["main"]["date"] = "2024-04-01"
    flags = {
        "to_drop": "orders: count",
        "increasing": "orders: min noise",
        "key_column": "customer_id",
    }
    names = [column.name for column in data_of(tables, **flags).schema.features()]
    assert "orders: min noise" in names and "orders: count" not in names


def test_rows_without_a_time_are_counted_and_held_out_tables_are_widened(capsys):
    tables = churn(100)
    tables["orders"].loc[:2, "ordered_at"] = None
    data = data_of(
        tables, test_csv_path=saved(churn(100)["main"].assign(date="2025-01-01"), "t.csv")
    )
    assert "'orders', left out 3 row(s) that have no usable 'ordered_at'" in capsys.readouterr().err
    counts = next(iter(data.test)).values.whole().column(data.schema, "orders: count")
    assert counts.sum() == len(tables["orders"]) - 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("orders.csv", "must start with NAME=PATH"),
        ("o=orders.csv", "--related o needs key=COLUMN"),
        ("o=orders.csv kye=customer_id", "takes no kye=. Did you mean 'key'"),
        ("o=homes.csv key=a --related O=homes.csv key=a", "the name of another related table"),
        ("main=homes.csv key=a", "the name of the main table"),
        ("o=homes.csv key=a parent=p --related p=homes.csv key=a parent=o", "circle: o -> p -> o"),
        ("o=homes.csv key=a parent=ordres", "unknown parent 'ordres'"),
        ("o=homes.csv key=y", "linked by the target"),
        ("o=homes.csv key=owner", "main.csv has no column 'owner'"),
        ("o=homes.csv key=owner parent_key=customer_id", "--related o: homes.csv has no column"),
        ("o=orders.csv key=customer_id time=at", "no column 'at' for time="),
        ("o=orders.csv key=customer_id", "Add time=ordered_at"),
        ("o=orders.csv key=customer_id time=amount", "cannot be compared"),
        (
            "o=orders.csv key=customer_id time=ordered_at --time_column None",
            "needs a --time_column",
        ),
        ("o=homes.csv key=rooms parent_key=customer_id", "'rooms' matches almost nothing"),
        ("o=homes.csv key=customer_id delimiter=ab", "--related o: delimiter cannot be 'ab'"),
        ("o=homes.csv key=customer_id --window 3", "--related cannot go with window"),
    ],
)
def test_a_link_that_cannot_work_is_refused_by_name(command, words, message):
    write(churn(150))
    flags = ["--train_csv_path", "main.csv", "--target_var", "y", "--time_column", "date"]
    ran = command("train", *flags, "--job-dir", "job", "--related", *words.split())
    assert ran.status == 2 and message in ran.err, ran.err
    assert not Path("job").exists()


def test_filtered_and_unlabelled_rows_do_not_shift_the_derived_columns():
    tables = churn(100)
    rows = tables["main"].assign(date="2025-01-01")
    rows["y"] = rows.y.mask(rows.index % 5 == 0).mask(rows.index % 7 == 0, "maybe")
    data = data_of(tables | {"main": rows}, drop_labels="maybe", block_size=3000)
    counts = data.plan.rows.values.whole().column(data.schema, "orders: count")
    keys = rows.customer_id[data.plan.rows.sources]
    assert counts.tolist() == [(tables["orders"].customer_id == key).sum() for key in keys]


def test_a_job_for_vertex_ai_gets_copies_of_the_related_files():
    write(churn(50))
    words = [["orders=orders.csv", "key=customer_id", "time=ordered_at", "delimiter=,"]]
    flags = {"train_csv_path": "main.csv", "target_var": "y", "time_column": "date"}
    staging = Staging("gs://kiln/job")
    arguments = staging.arguments(TrainOptions.parse(flags | {"related": words}), set())
    assert "--config=gs://kiln/job/config.json" in arguments
    config = json.loads(staging.uploads["gs://kiln/job/config.json"])
    orders = TrainOptions.parse(flags | config).related["orders"]
    assert staging.uploads[orders.paths[0]] == "orders.csv"
    assert (orders.key, orders.time, orders.delimiter) == ("customer_id", "ordered_at", ",")


def test_a_scikit_learn_wrapper_predicts_with_its_related_tables():
    tables = churn(150)
    X, y = tables["main"].drop(columns="y"), tables["main"].y
    flags = {"time_column": "date", "max_trials": 1, "related": related(tables, CHURN_LINKS)}
    model = clone(tabkiln.TabularClassifier(**flags)).fit(X, y)
    assert model.score(X, y) > 0.9
