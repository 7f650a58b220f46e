"""gs:// against an emulator, and against local servers that misbehave."""

import gzip
import json
import threading
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from input_pipeline.reading.paths import expand
from tabkiln import load
from tests.support import signs
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from utils import storage
from utils.errors import InputError

pytestmark = pytest.mark.slow

CONTENT = b"a,y\n" + b"1,2\n3,4\n" * 50


@pytest.fixture
def serve(monkeypatch):
    """Serves one object, `gs://kiln/rows.csv`, with the given faults."""
    faults = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = faults.get("status", 200)
            if status is None:  # The connection is lost.
                return
            facts = {"name": "rows.csv", "bucket": "kiln", "size": str(len(CONTENT))}
            body = json.dumps(facts | faults.get("facts", {})).encode()
            if status != 200:
                body = json.dumps({"error": {"code": status, "message": "No."}}).encode()
            elif "alt=media" in self.path:
                body = CONTENT[: faults.get("cut")]
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{server.server_port}")
        yield faults.update
        server.shutdown()


def make_console_folders(emulator, names):
    """The objects of no bytes by which Google's console shows folders. The emulator lists them,
    but cannot take them as uploads.
    """
    for name in filter(None, names):
        emulator.objects["kiln"][f"{name}/"] = {"name": f"{name}/", "bucket": "kiln", "size": "0"}


def put(url, content):
    with storage.writing(url) as file:
        file.write(content)


@pytest.mark.parametrize(
    ("model", "first", "more", "resumed"),
    [
        ("linearclassifier", "--train_steps=200", "--train_steps=300", "step 200"),
        pytest.param(
            *("auto", "--max_trials=1", "--max_trials=2", "trial 1"),
            marks=pytest.mark.in_full("saved_model"),
        ),
    ],
)
def test_a_whole_job_lives_in_a_bucket(bucket, emulator, command, model, first, more, resumed):
    text = signs().to_csv(index=False, header=False).encode()
    put(f"{bucket}/data/one.csv", text)
    put(f"{bucket}/data/two.csv.gz", gzip.compress(text))
    put(f"{bucket}/names.txt", b"a\nb\ny\n")
    put(f"{bucket}/job.yaml", f"target_var: y\nname: {model}\n".encode())
    flags = ["--train_csv_path", f"{bucket}/data/*.csv*", "--column_names", f"{bucket}/names.txt"]
    flags += ["--config", f"{bucket}/job.yaml", "--job-dir", f"{bucket}/job/"]
    assert "read 600 rows" in command("train", *flags, first).err
    assert f"resumed from {resumed}" in command("train", *flags, more).err
    assert len(storage.children(f"{bucket}/job/export")) == 2
    assert storage.children(f"{bucket}/job/logs")

    put(f"{bucket}/job/export/99999999999/variables/variables.index", b"half an upload")
    make_console_folders(emulator, [x.rpartition("/")[0] for x in storage.files_under(bucket)])
    command(
        "predict", f"{bucket}/job/export", f"{bucket}/data", "--output", f"{bucket}/out.parquet"
    )
    profile = json.loads(command("profile", f"{bucket}/out.parquet", "--json").out)
    assert (profile["rows"], profile["columns"][0]["name"]) == (600, "prediction")
    assert load(f"{bucket}/job/export").evaluate(signs(seed=1))["accuracy"] > 0.85
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "flag", ["--train_csv_path", "--job-dir", "--export_dir", "--column_names"]
)
def test_a_missing_bucket_is_named(bucket, command, flag):
    put(f"{bucket}/rows.csv", CONTENT)
    flags = {"--train_csv_path": f"{bucket}/rows.csv", "--target_var": "y", flag: "gs://absent/x"}
    ran = command("train", *(f"{name}={value}" for name, value in flags.items()))
    assert ran.status == 2
    assert "there is no bucket 'absent'" in ran.err


@pytest.mark.parametrize(
    ("faults", "status", "message"),
    [
        ({}, 0, ""),
        ({"status": 401}, 2, "gs://kiln/rows.csv: access was refused"),
        ({"status": 403}, 2, "gs://kiln/rows.csv: access was refused"),
        ({"cut": 204}, 1, "got 204 bytes where 404 were due"),
        ({"facts": {"contentEncoding": "gzip"}}, 2, "Content-Encoding: gzip"),
    ],
)
def test_refusals_and_short_reads_are_named(serve, command, faults, status, message):
    serve(faults)
    ran = command("profile", "gs://kiln/rows.csv")
    assert ran.status == status
    assert message in ran.err
    assert ("100 rows" in ran.out) == (status == 0)


@pytest.mark.parametrize("status", [403, 502, None])
def test_a_failure_is_no_empty_folder(serve, monkeypatch, status):
    """Or a job would start afresh there, and delete its checkpoints."""
    monkeypatch.setattr("gcsfs.retry.is_retriable", lambda _: False)
    serve(status=status)
    folder = JobFolder(TrainOptions.parse({"target_var": "y", "job_dir": "gs://kiln/job"}))
    for look in (storage.children, storage.exists, expand_one, lambda _: folder.open(ExitStack())):
        with pytest.raises((InputError, OSError), match="gs://kiln/job") as raised:
            look("gs://kiln/job")
        assert "no such file" not in str(raised.value)


def expand_one(path):
    return expand([path])


def test_the_consoles_folders_are_no_files(bucket, emulator):
    put(f"{bucket}/data/2024/rows.csv", CONTENT)
    make_console_folders(emulator, ["data", "data/2024", "data/empty"])
    for path in ("data", "data/", "data/*", "data/*/*", "data/**"):
        assert expand_one(f"{bucket}/{path}") == [f"{bucket}/data/2024/rows.csv"]
    assert storage.children(f"{bucket}/data") == ["2024", "empty"]
    assert storage.children(f"{bucket}/data/empty") == []
    assert type(storage.locate(bucket)[0]._filesystem).__module__ == "gcsfs.core"


def test_a_web_servers_folder_is_read(tmp_path):
    put("data/rows.csv", CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        folder = f"http://127.0.0.1:{server.server_port}/data/"
        assert expand_one(folder) == [f"{folder}rows.csv"]
        server.shutdown()
