"""The real server, over HTTP on loopback."""

import asyncio
import gzip
import json
import shutil
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request

from input_pipeline.column import Column
from input_pipeline.schema import Schema
from tabkiln import Estimator, load
from tests.forked import Forked
from tests.support import for_target, line, mixed, server, stored
from trainer.export.opening import open_export
from trainer.serving.batcher import Batcher
from trainer.serving.bodies import LARGE_BYTES, BodyReader
from trainer.serving.descriptions import metadata
from trainer.serving.keys import ColumnSpellings
from trainer.serving.options import ServeOptions
from trainer.serving.requests import RequestDecoder
from trainer.serving.served import ServedModel
from trainer.serving.server import _run_child_worker
from trainer.serving.values import column_input
from utils.tensorflow import tf

pytestmark = pytest.mark.slow

ROUTE = "/v1/models/any:predict"
ROW = {
    "ticket": "T1",
    "size [cm]": 61.5,
    "colour": 'dark, "blue"',
    "age": 30,
    "shop": "s1",
    "seen": "2021-03-04 05:06",
    "note": "late refund",
}
LINE = 'T1,61.5,"dark, ""blue""",30,s1,2021-03-04 05:06,late refund'
CSV, GZIP = {"content-type": "text/csv"}, {"content-encoding": "gzip"}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    job = tmp_path_factory.mktemp("served")
    flags = {"name": "dnnclassifier", "train_steps": 100, "key_column": "ticket"}
    Estimator(target_var="tier", job_dir=job, **flags).train(for_target(mixed(), "tier"))
    return next((job / "export").iterdir())


@pytest.fixture(scope="module")
def client(export):
    with server(export.parent, "--max_request_size", "1MB", "--upload_timeout", 1) as connected:
        yield connected


def answers(client, *instances, **more):
    reply = client.post(ROUTE, json={"instances": instances, **more})
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


def test_answers_are_those_of_predict(client, export):
    rows = for_target(mixed(700, seed=1), "tier")
    expected = load(export).predict(rows)
    text = rows.to_csv(index=False, sep=";", decimal=",").encode("utf-16")
    for given in (
        answers(client, *json.loads(rows.to_json(orient="records"))),
        client.post("/predict", content=text, headers=CSV).json()["predictions"],
    ):
        assert [each["key"] for each in given] == rows.ticket.tolist()
        assert [each["classes"] for each in given] == expected.prediction.tolist()
        chances = [each["probabilities"] for each in given]
        np.testing.assert_allclose(chances, expected.iloc[:, 2:], atol=1e-6)
    assert list(given[0]) == ["all_classes", "class_ids", "classes", "key", "probabilities"]


@pytest.mark.parametrize(
    "instance",
    [
        list(ROW.values()),
        [*ROW.values(), "top"],
        LINE,
        LINE + "\r\n",
        {"csv_row": LINE},
        ROW | {"extra": [1], "age": " 30 ", "size [cm]": "6.15e1", "seen": "4 March 2021 5:06"},
        ROW | {"note": {"b64": "bGF0ZSByZWZ1bmQ="}},
        {name.upper().replace(" ", "_"): value for name, value in ROW.items()},
        ROW | {"Age": 99},
        {"size_cm" if name == "size [cm]" else name: value for name, value in ROW.items()},
    ],
)
def test_every_form_of_an_instance_gives_the_same(client, instance):
    assert answers(client, instance) == answers(client, ROW)


def test_columns_lines_and_the_sample_request(client, export):
    (expected,) = answers(client, ROW)
    outputs = client.post(ROUTE, json={"inputs": {k: [v] for k, v in ROW.items()}}).json()[
        "outputs"
    ]
    assert outputs == {name: [value] for name, value in expected.items()}
    assert answers(client, f"{LINE},top", signature_name="csv_labelled") == [expected]
    assert client.post(ROUTE, content=LINE, headers=CSV).json() == {"predictions": [expected]}
    assert client.post(ROUTE, json=stored(export / "assets.extra/sample_request.json")).is_success
    assert answers(client) == []


def test_null_absent_and_markers_are_missing(client):
    absent = {name: ROW[name] for name in ROW if name != "age"}
    expected = answers(client, absent)
    assert expected != answers(client, ROW)
    for missing in (None, "", "N/A"):
        assert answers(client, ROW | {"age": missing}) == expected


@pytest.mark.parametrize(
    ("instance", "message"),
    [
        (ROW | {"age": "old"}, "instance 1, column 'age': 'old' is not a number"),
        (ROW | {"age": 10**400}, "instance 1, column 'age': the number is too large"),
        (ROW | {"seen": "2021-02-30"}, "instance 1, column 'seen': '2021-02-30' is not a date"),
        (ROW | {"shop": ["s1"]}, "instance 1, column 'shop': give one"),
        (ROW | {"note": "\ud800"}, "instance 1, column 'note': it is not valid UTF-8"),
        ({"color": "red"}, "instance 1 has none of the model's columns. Did you mean 'colour'"),
        ({}, "instance 1 has none"),
        ([1, 2], "instance 1 has 2 value(s), but the model takes 7"),
        (f"{LINE},top", "instance 1: 8 cell(s), but a line has 7"),
        (f"{LINE}\n{LINE}", "instance 1 is not one CSV line"),
        ('a,1,b,2,c,,"open', "instance 1 is not one CSV line"),
        (None, "instance 1 must be an object"),
    ],
)
def test_a_bad_instance_is_named(client, instance, message):
    reply = client.post(ROUTE, content=json.dumps({"instances": [ROW, instance]}))
    assert reply.status_code == 400
    assert message in reply.json()["error"]


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        ("{", {}, 400, "not valid JSON"),
        ("[" * 100_000, {}, 400, "not valid JSON"),
        ("[]", {}, 400, '"instances" or "inputs"'),
        ('{"instances": {}}', {}, 400, "must be a list"),
        ('{"instances": [], "signature_name": "cvs"}', {}, 400, "Did you mean 'csv'"),
        ('{"inputs": {"age": [1], "shop": []}}', {}, 400, "column 'shop' has 0"),
        ("age,shop\n1,a\nold,b\n", CSV, 400, "line 3, column 'age'"),
        ("age,shop\n1,a\n2,b,c\n3,d\n", CSV, 400, "line 3: 3 cells"),
        (gzip.compress(b"age\n1\n", mtime=0)[:-6], GZIP, 400, "not valid gzip"),
        (gzip.compress(b" " * 1_000_001, mtime=0), GZIP, 413, "over 1,000,000 bytes once inflated"),
        (f"{LINE}\n\n1,2\n", CSV, 400, "line 3: 2 cell(s)"),
        ("x" * 1_000_001, {}, 413, "over 1,000,000 bytes"),
        ("age\n" + "1\n" * 100_001, CSV, 413, "over 100,000 instances"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_named(client, body, headers, status, message):
    reply = client.post(ROUTE, content=body, headers=headers)
    assert reply.status_code == status
    assert message in reply.json()["error"]


def test_a_body_without_a_length_is_bounded_too(client):
    assert client.post(ROUTE, content=iter([b" " * 600_000] * 2)).status_code == 413


def test_the_response_names_near_unknown_and_absent_keys(client):
    def about(instance, route=ROUTE):
        reply = client.post(route, json={"instances": [instance]}).json()
        return {key: reply[key] for key in reply.keys() - {"predictions", "explanations"}}

    rest = {name: value for name, value in ROW.items() if name != "age"}
    assert about(ROW | {"age": None, "tier": "top"}) == about(LINE) == {}
    assert about(rest | {"Age": 30}, "/explain") == {"renamed_keys": {"Age": "age"}}
    assert about(ROW | {"Age": 99}) == {"unknown_keys": ["Age"]}
    # These were answered before near keys were read, and so still are.
    for odd in ({"agee": 300}, {"Age": "old"}, {"Age": [30]}, {"AGE": 1, "Age": 2}):
        assert about(rest | odd) == {"unknown_keys": list(odd), "absent_columns": ["age"]}
        assert answers(client, rest | odd) == answers(client, rest)

    both = answers(client, rest | {"Age": 30}, {"age": 1, "Seen": "never"})
    assert both[0]["probabilities"] == pytest.approx(answers(client, ROW)[0]["probabilities"], 1e-4)
    assert about({"csv_row": LINE, "Age": 1}) == {"unknown_keys": ["Age"]}

    expected = answers(client, {"age": 30, "size [cm]": 2})
    by_column = client.post(ROUTE, json={"inputs": {"AGE": [30], "Size_cm": [2]}}).json()
    assert by_column["outputs"]["probabilities"] == [expected[0]["probabilities"]]
    for header in ("AGE,size_cm,id", "age,Size [CM],id"):
        reply = client.post(ROUTE, content=f"{header}\n30,2,7\n", headers=CSV).json()
        assert (reply["predictions"], reply["unknown_keys"]) == (expected, ["id"])
        assert reply["absent_columns"] == ["colour", "shop", "seen", "note"]


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        ('{"instances": [{"age": 30, "paint": "Red"}]}', {}),
        ('{"instances": [{"colour": "red"}, {"age": 30, "paint": "red"}]}', {}),
        ('{"inputs": {"age": [30, 40], "paint": ["red", "pink"]}}', {}),
        ("age,shop,paint\n30,s1,green\n", CSV),
    ],
)
def test_an_unknown_key_whose_values_fit_an_absent_column_is_refused(client, body, headers):
    reply = client.post(ROUTE, content=body, headers=headers)
    assert reply.status_code == 400
    assert "no column 'paint', but its values fit 'colour'" in reply.json()["error"]


def test_an_extra_key_is_welcome_beside_a_null_or_if_it_fits_nothing(client):
    expected = answers(client, {"shop": "s1"})
    assert answers(client, {"shop": "s1", "colour": None, "paint": "red"}) == expected
    assert answers(client, {"shop": "s1", "source": "web", "request_id": 30}) == expected


def test_lookalikes_of_categories_are_matched_and_named(client):
    expected = {
        "predictions": answers(client, {"colour": "red", "age": 30}),
        "matched_values": {"colour": {"RED": "red"}},
    }
    as_json = client.post(ROUTE, json={"instances": [{"colour": "RED", "age": 30}]})
    as_csv = client.post(ROUTE, content="COLOUR,AGE\nRED,30\n", headers=CSV)
    for reply in (as_json, as_csv):
        assert expected.items() <= reply.json().items()


def test_a_key_that_is_near_two_columns_or_is_another_number_is_unknown():
    names = ["Net Worth", "net_worth", "pm2.5"]
    columns = [Column(name=name, kind="numeric") for name in names]
    spellings = ColumnSpellings(Schema(columns=columns, rows=1).with_aliases())
    found = [spellings.column(key) for key in ("NetWorth", "net_worth", "PM2.5", "pm25")]
    assert found == [None, "net_worth", "pm2.5", None]


def test_parameters_choose_the_signature_and_strict_mode(client):
    labelled = {"signature_name": "csv_labelled", "strict": True}
    assert answers(client, f"{LINE},top", ROW, parameters=labelled) == answers(client, ROW, ROW)
    assert answers(client, ROW, parameters={"signature_name": "predict"}) == answers(client, ROW)
    body = {"instances": [{"Age": 1, "id": 2}], "parameters": {"strict": "true"}}
    error = client.post(ROUTE, json=body).json()["error"]
    assert all(x in error for x in ("'Age' must be spelled 'age'", "column 'id'", "lacks 'size"))
    assert client.post(f"{ROUTE}?strict=true", content="age\n1\n", headers=CSV).status_code == 400


@pytest.mark.parametrize("count", [1, 2000])
def test_a_gzipped_body_is_inflated(client, count):
    body = gzip.compress(json.dumps({"instances": [ROW] * count}).encode())
    reply = client.post(ROUTE, content=body, headers=GZIP)
    assert reply.json()["predictions"] == answers(client, *[ROW] * count)


def test_a_helpers_death_fails_no_request(client):
    expected = answers(client, *[ROW] * 1000)
    helpers = [x for x in psutil.Process(client.process.pid).children() if x.nice()]
    assert helpers
    for helper in helpers:
        helper.kill()
    assert answers(client, *[ROW] * 1000) == expected


def test_stalled_uploads_time_out_and_hold_up_no_other(client):
    def stalled(sent):
        connection = socket.create_connection((client.base_url.host, client.base_url.port))
        head = b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 900000\r\n\r\n"
        connection.setblocking(False)
        connection.send(head + b" " * sent)  # As much as the network takes.
        connection.setblocking(True)
        return connection

    connections = [stalled(sent) for sent in [0, 10, *[8 * LARGE_BYTES] * 12]]
    assert answers(client, ROW)
    assert len(answers(client, *[ROW] * 1000)) == 1000
    for connection in connections:
        with connection:
            assert connection.recv(1000).startswith(b"HTTP/1.1 408")


def test_only_a_few_large_bodies_are_read_at_a_time():
    async def upload(bodies):
        left = list(range(10))

        async def receive():
            received.append(left.pop())
            return {"type": "http.request", "body": b" " * 60_000, "more_body": bool(left)}

        async with bodies.read(Request({"type": "http", "headers": []}, receive)):
            await asyncio.Event().wait()

    async def together():
        bodies = BodyReader(10**6, 30)
        await asyncio.wait([asyncio.create_task(upload(bodies)) for _ in range(20)], timeout=0.05)

    received = []
    asyncio.run(together())
    assert (
        100 <= len(received) <= 100 + 20 + 2 * 10
    )  # The room, a chunk each, and two that overdraw.


def measured(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(x.name, *x.labels.values()): x.value for each in families for x in each.samples}


def test_workers_share_the_port_and_their_metrics(export):
    def until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    shutil.copytree(export, "models/1")
    version, fresh = ("tabkiln_model_version", "1"), {"connection": "close"}
    with server("models", "--workers", 2, "--strict", interpreter=[sys.executable]) as client:
        until(lambda: measured(client)[version] == 2)
        first = psutil.Process(client.process.pid)
        (second,) = (x for x in first.children() if "spawn_main" in " ".join(x.cmdline()))
        body = {"instances": [ROW, ROW | {"age": None, "shop": "new", "colour": "N/A"}]}
        for paused in (first, second):  # So that each answers once.
            paused.suspend()
            with httpx.Client(base_url=client.base_url, trust_env=False) as other:
                assert other.post(ROUTE, json=body, headers=fresh).status_code == 200
            paused.resume()
        assert client.post(ROUTE, json={"instances": [{"age": 1}]}).status_code == 400
        found = measured(client)
        assert [found["tabkiln_requests_total", "predict", x] for x in ("200", "400")] == [2, 1]
        assert found["tabkiln_request_seconds_count", "predict"] == 3
        assert found["tabkiln_rows_total",] == 4
        gaps = {key: count for key, count in found.items() if "values_total" in key[0] and count}
        assert gaps == {
            ("tabkiln_missing_values_total", "age"): 2,
            ("tabkiln_unseen_values_total", "shop"): 2,
            ("tabkiln_unseen_values_total", "colour"): 2,
        }

        second.kill()
        assert "is replaced" in client.log.readline()
        until(lambda: measured(client)[version] == 2)
        shutil.rmtree("models/1")  # A helper cannot load it now.
        with httpx.Client(base_url=client.base_url, trust_env=False, timeout=60) as other:
            assert len(answers(other, *[ROW] * 1000)) == 1000
        family = first.children(recursive=True)
        client.process.terminate()
        assert client.process.wait(30) == 143
        assert "Traceback" not in (rest := client.log.read()) and "leaked" not in rest
        until(lambda: not any(x.is_running() and x.status() != "zombie" for x in family))


def test_a_new_worker_whose_model_has_gone_says_so_without_a_traceback():
    worker = partial(_run_child_worker, "gone", ServeOptions(), listener=None)
    with Forked(before=worker) as run:
        status, output = run.finish()
    assert status == 1 and "a worker cannot serve" in output and "Traceback" not in output


def test_status_metadata_and_openapi(client, export):
    (status,) = client.get("/v1/models/m").json()["model_version_status"]
    assert (status["version"], status["state"]) == (export.name, "AVAILABLE")
    pinned = client.post(f"/v1/models/m/versions/{export.name}:predict", json={"instances": [ROW]})
    assert pinned.json()["predictions"] == answers(client, ROW)
    assert "not being served" in client.get("/v1/models/m/versions/5").json()["error"]
    assert (client.get("/nothing").status_code, client.get("/predict").status_code) == (404, 405)
    signatures = client.get("/v1/models/m/metadata").json()["metadata"]["signature_def"]
    assert signatures["signature_def"]["json"]["inputs"]["size_cm"]["dtype"] == "DT_DOUBLE"

    validate(spec := client.get("/openapi.json").json())
    for kind, form in spec["paths"]["/predict"]["post"]["requestBody"]["content"].items():
        body = form["example"] if kind == "text/csv" else json.dumps(form["example"])
        reply = client.post("/predict", content=body, headers={"content-type": kind})
        assert len(reply.json()["predictions"]) == 1


def test_concurrent_requests_share_a_call_and_a_failure_stays_with_its_request(export):
    saved, sizes = open_export(str(export)), []
    run, decoder = saved.outputs, RequestDecoder(saved.schema)
    saved.outputs = lambda inputs: sizes.append(len(inputs["age"])) or run(inputs)
    bodies = (json.dumps({"instances": [ROW | {"ticket": n}]}) for n in range(6))
    requests = [decoder.from_json(body, 1).inputs for body in bodies]

    async def together():
        batcher = Batcher()
        calls = (batcher.answers(saved, request) for request in requests)
        return await asyncio.gather(*calls, return_exceptions=True)

    assert [rows[0]["key"] for rows in asyncio.run(together())] == list("012345")
    assert sizes == [6]
    requests[2]["age"] = np.array(["no number"], object)
    failed = [isinstance(each, Exception) for each in asyncio.run(together())]
    assert failed == [False, False, True, False, False, False]


def test_a_date_that_is_a_missing_marker_is_missing():
    column = Column(name="d", kind="datetime")
    schema = Schema(columns=[column], rows=1, na_values=["1900-01-01"])
    dates = column_input(schema, column, ["1900-01-01", "1900-01-02", None], str)
    assert dates.astype("datetime64[D]").astype(str).tolist() == ["NaT", "1900-01-02", "NaT"]


@pytest.mark.in_full("saved_model")
def test_a_missing_numeric_key_comes_back_as_null():
    flags = {"key_column": "a", "time_column": "a", "train_steps": 2, "job_dir": "job"}
    Estimator(target_var="y", name="linearregressor", **flags).train(line())
    served = ServedModel("job")
    inputs = served.decoder.from_json(b'{"instances": [{"a": 2.5}, {"b": 1}]}', 2).inputs
    for rows in (
        asyncio.run(Batcher().answers(served.export, inputs)),
        served.explanations(inputs),
    ):
        assert [row["key"] for row in rows] == [2.5, None]


def test_a_new_version_drops_no_request_and_a_damaged_one_is_passed_over(export):
    estimator = Estimator(target_var="y", name="linearregressor", train_steps=50).train(line())
    shutil.copytree(export, "models/1")
    stop, body = threading.Event(), {"instances": [ROW | {"a": 1, "b": 1}]}
    with server("models") as client, ThreadPoolExecutor(3) as pool:

        def ask():
            replies = []
            while not stop.wait(0.01):
                replies.append(client.post(ROUTE, json=body))
            return replies

        asking = [pool.submit(ask) for _ in range(3)]
        try:
            shutil.copytree(export, "staged")
            Path("staged/saved_model.pb").write_bytes(b"half")
            Path("staged").rename("models/2")
            assert "still serving version 1: models/2 is damaged" in client.log.readline()
            estimator.export_saved_model("models")
            assert "now serving" in client.log.readline()
            time.sleep(0.2)
        finally:
            stop.set()
        replies = [reply for each in asking for reply in each.result()]
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait(30) == 143
    assert {reply.status_code for reply in replies} == {200}
    assert {"classes" in reply.json()["predictions"][0] for reply in replies} == {True, False}


@pytest.mark.in_full("saved_model")
def test_metadata_names_inputs_as_requests_must():
    rows = line().rename(columns={"a": "Net-Worth"})
    Estimator(target_var="y", name="linearregressor", train_steps=1, job_dir="job").train(rows)
    served = ServedModel("job")
    described = metadata(served, "model")["metadata"]["signature_def"]["signature_def"]
    assert set(described["json"]["inputs"]) == {"Net-Worth", "b"}
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        real = tf.compat.v1.saved_model.load(session, ["serve"], served.export.path).signature_def
    for name, signature in described.items():
        for side in ("inputs", "outputs"):
            expected = {
                x: y.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number[y.dtype].name
                for x, y in getattr(real[name], side).items()
            }
            assert {x: y["dtype"] for x, y in signature[side].items()} == expected


def test_a_port_in_use_and_an_absent_model_are_named(command, export):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = command("serve", export, "--port", taken.getsockname()[1])
    assert (ran.status, "Change --host or --port" in ran.err) == (2, True)
    assert "does not exist" in command("serve", "absent").err
    assert "name the export" in command("serve").err
