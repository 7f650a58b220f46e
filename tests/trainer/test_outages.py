"""An MLflow server that is down and a Google login that has expired, all on loopback."""

import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from gcsfs.core import GCSFileSystem

from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from trainer.tracking import runs


def log_a_job():
    options = TrainOptions.parse({"target_var": "y", "job_dir": "job"})
    runs.log_to_mlflow(options, JobFolder(options), "job/export/1", {"version": 1})


@pytest.mark.parametrize("scheme", ["http", "postgresql+psycopg2"])
def test_mlflow_is_not_tried_where_nothing_answers(monkeypatch, capsys, scheme):
    monkeypatch.setattr(runs, "_SECONDS_TO_ANSWER", 0.2)
    monkeypatch.setattr(runs, "_log_run", lambda *_: pytest.fail("MLflow would wait"))
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY", raising=False)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if scheme == "http":
            silent.listen()  # It takes the connection, and never replies.
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://me:secret@{address}")
        log_a_job()
    said = capsys.readouterr().err
    assert f"MLflow at {address} does not answer" in said and "safe in job/export/1" in said
    assert "secret" not in said
    assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"


def test_the_users_own_mlflow_settings_win(monkeypatch):
    retries = []
    monkeypatch.setattr(runs, "_log_run", lambda *_: retries.append(os.getenv(runs._RETRIES)))
    monkeypatch.setattr(runs, "require_extra", lambda *_: None)  # So MLflow is not imported.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///runs.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    log_a_job()
    assert runs._RETRIES not in os.environ
    monkeypatch.setenv(runs._RETRIES, "7")
    log_a_job()
    assert (retries, os.environ["MLFLOW_DISABLE_TELEMETRY"]) == (["2", "7"], "false")


class _RefusesTokens(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.asked += 1
        self.rfile.read(int(self.headers["Content-Length"]))
        body = b'{"error": "invalid_grant", "error_description": "Token has been expired."}'
        self.send_response(400)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def expired_login(monkeypatch, tmp_path):
    """A token server that refuses, and a credentials file that names it. It stands in for Cloud
    Storage's address too.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _RefusesTokens) as server:
        server.asked, address = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        # A file of the usual type, `authorized_user`, always has its token renewed by Google.
        login = {"type": "external_account_authorized_user", "token_url": address}
        login |= {"refresh_token": "old", "client_id": "a", "client_secret": "b"}
        (tmp_path / "login.json").write_text(json.dumps(login))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "login.json"))
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p1")
        monkeypatch.setattr("gcsfs.core._location", lambda *_, **__: address)
        monkeypatch.delenv("STORAGE_EMULATOR_HOST", raising=False)
        GCSFileSystem.clear_instance_cache()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "words",
    [
        "profile gs://kiln/rows.csv",
        "vertex status 42 --project p1 --api_endpoint https://127.0.0.1:{port}",
    ],
)
def test_an_expired_login_is_named_after_one_try(command, expired_login, words):
    ran = command(*words.format(port=expired_login.server_port).split())
    assert (ran.status, expired_login.asked) == (2, 1)
    assert "gcloud auth application-default login" in ran.err
