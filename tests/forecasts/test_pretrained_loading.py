"""Loading what `--pretrained` names. The hub is always a port of this machine."""

import hashlib
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from tests.forecasts.tiny_chronos import LEVELS, tiny_config, tiny_weights, write_tiny_chronos
from tests.support import free_ports
from trainer.loading.pretrained.source import load_pretrained
from utils import storage
from utils.errors import InputError

KEY_WEIGHTS = "encoder.block.1.layer.0.self_attention.k.weight"


@pytest.fixture(autouse=True)
def use_hub_at(monkeypatch, tmp_path):
    """Points the client at a port, which at first is a closed one, and gives it an empty cache."""

    def point(port):
        endpoint = f"http://127.0.0.1:{port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    point(*free_ports(1))
    return point


@pytest.fixture
def hub(use_hub_at, tmp_path):
    """Serves each folder hub/acme/NAME as the model acme/NAME. Lists the paths asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            model, _, name = self.path.lstrip("/").partition("/resolve/main/")
            path, content, headers = tmp_path / "hub" / model / name, b"", {}
            if model == "acme/busy":
                self.send_response(503)
            elif path.is_file():
                content = path.read_bytes()
                self.send_response(200)
                headers = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": "a" * 40}
            else:
                self.send_response(404 if path.parent.exists() else 401)
                headers["X-Error-Code"] = (
                    "EntryNotFound" if path.parent.exists() else "RepoNotFound"
                )
            for header in (*headers.items(), ("Content-Length", str(len(content)))):
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        use_hub_at(server.server_port)
        yield asked
        server.shutdown()


def refusal(source):
    """Return the message, which must be one line and come without a round of retries."""
    start = time.monotonic()
    with pytest.raises(InputError) as caught:
        load_pretrained(source)
    assert time.monotonic() - start < 10
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_name_is_downloaded_once(hub):
    write_tiny_chronos("hub/acme/tiny")
    assert load_pretrained("acme/tiny").levels == LEVELS
    assert "/acme/tiny/resolve/main/model.safetensors" in hub
    hub.clear()
    assert load_pretrained("acme/tiny").levels == LEVELS
    assert not hub


def test_a_folder_wins_over_a_name(hub):
    assert load_pretrained(write_tiny_chronos("acme/tiny")).levels == LEVELS
    assert not hub


def test_a_folder_may_be_in_a_bucket(bucket):
    folder = Path(write_tiny_chronos("tiny"))
    storage.copy_folder(folder, f"{bucket}/tiny", marker="config.json")
    assert load_pretrained(f"{bucket}/tiny").levels == LEVELS


def test_an_unreachable_hub_is_refused_at_once():
    message = refusal("acme/tiny")
    assert message.startswith("cannot download acme/tiny from http://127.0.0.1:")
    assert "--pretrained FOLDER" in message


def test_a_silent_hub_is_given_up(use_hub_at, monkeypatch):
    monkeypatch.setattr("trainer.loading.pretrained.hub._SECONDS_TO_ANSWER", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_hub_at(silent.getsockname()[1])
        assert "timed out" in refusal("acme/tiny")


def test_the_hubs_refusals_are_explained(hub):
    assert "offers no such model" in refusal("acme/unknown")
    assert "offers no such model" in refusal("acme/not--valid")
    assert "(status 503). Try again" in refusal("acme/busy")
    Path(write_tiny_chronos("hub/acme/pickled"), "model.safetensors").unlink()
    assert "(it has no model.safetensors)" in refusal("acme/pickled")


def test_a_cache_that_cannot_be_written_is_named(hub):
    write_tiny_chronos("hub/acme/tiny")
    Path("cache").touch()
    assert "Set HF_HUB_CACHE to another folder" in refusal("acme/tiny")


def test_no_weights_of_another_architecture_are_downloaded(hub):
    write_tiny_chronos("hub/acme/bert", {"architectures": ["BertModel"]})
    assert "is not a Chronos-2 model" in refusal("acme/bert")
    assert not [path for path in hub if "safetensors" in path]


@pytest.mark.parametrize("source", ["./absent", "/absent/model", "chronos-2", "tiny/config.json"])
def test_a_path_that_is_no_folder_is_not_sent_to_the_hub(source):
    write_tiny_chronos("tiny")
    assert "is neither a folder nor a name" in refusal(source)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"architectures": ["ChronosBoltModelForForecasting"]}, "ChronosBoltModelForForecasting"),
        ({"feed_forward_proj": "gated-gelu"}, "feed_forward_proj in its config.json"),
        ({"chronos_config": tiny_config()["chronos_config"] | {"input_patch_stride": 8}}, "stride"),
        ({"d_ff": 8}, "has the shape"),
        ({"num_layers": 3}, "lacks the weights encoder.block.2"),
        ({"num_layers": 1}, "also has the weights encoder.block.1"),
    ],
)
def test_a_folder_of_another_architecture_is_refused(change, reason):
    message = refusal(write_tiny_chronos("other", tiny_config() | change))
    assert message.startswith("--pretrained other is not a Chronos-2 model") and reason in message


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_cut_or_missing_file_is_named(name):
    path = Path(write_tiny_chronos("tiny"), name)
    path.write_bytes(path.read_bytes()[:-20])
    assert f"{name} (" in refusal("tiny")
    path.unlink()
    assert f"tiny has no {name}" in refusal("tiny")


@pytest.mark.parametrize(("factor", "fault"), [(np.nan, "NaN or infinite"), (np.int8(1), "as I8")])
def test_unusable_weights_are_named(factor, fault):
    weights = tiny_weights()
    weights[KEY_WEIGHTS] = np.full(weights[KEY_WEIGHTS].shape, factor)
    message = refusal(write_tiny_chronos("tiny", weights=weights))
    assert fault in message and KEY_WEIGHTS in message


@pytest.mark.parametrize("module", ["safetensors", "huggingface_hub"])
def test_the_extra_is_asked_for(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install 'tabkiln[pretrained]'" in refusal("acme/tiny")
