"""gs:// against an emulator, and against local servers that misbehave."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tabkiln import load
from tests.support import signs
from utils import storage

pytestmark = pytest.mark.slow

CONTENT = b"a,y\n" + b"1,2\n3,4\n" * 50


@pytest.fixture
def serve(monkeypatch):
    """Serves one object, `gs://kiln/rows.csv`, with the given faults."""
    faults = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status = faults.get("status", 200)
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


def put(url, content):
    with storage.writing(url) as file:
        file.write(content)


@pytest.mark.parametrize(
    ("model", "first", "more", "resumed"),
    [
        ("linearclassifier", "--train_steps=200", "--train_steps=300", "step 200"),
        ("auto", "--max_trials=1", "--max_trials=2", "trial 1"),
    ],
)
def test_a_whole_job_lives_in_a_bucket(bucket, command, model, first, more, resumed):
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
