"""`tabkiln serve` under load on loopback, beside a plain server that does not batch.

python -m benchmarks.load EXPORT_VERSION ROWS.csv [--seconds 60]

The load comes from `wrk`, on the same cores. The peer is Starlette with one call of the `json`
signature for each request.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from benchmarks.tables import COMMAND, print_heading, print_row

_SCRIPT = """
local bodies, next = {}, 0
for line in io.lines("BODIES") do bodies[#bodies + 1] = line end
request = function()
  next = next % #bodies + 1
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, bodies[next])
end
done = function(summary, latency)
  local e = summary.errors
  print(string.format("RESULT %f %f %f %d", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def peer(export: str) -> None:
    import socket

    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    from utils.tensorflow import tf

    model = tf.saved_model.load(export)
    signature = model.signatures["json"]
    specs = {spec.name: spec for spec in signature.structured_input_signature[1].values()}

    async def predict(request: Any) -> JSONResponse:
        rows = (await request.json())["instances"]
        inputs = {
            name: tf.constant([row[name] for row in rows], specs[name].dtype) for name in specs
        }
        return JSONResponse({"predictions": signature(**inputs)["probabilities"].numpy().tolist()})

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    application = Starlette(routes=[Route("/predict", predict, methods=["POST"])])
    uvicorn.Server(uvicorn.Config(application, log_level="error")).run([listener])


@contextmanager
def running(
    command: list[str], checkout: Path | None = None
) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=checkout) as server:
        try:
            assert server.stderr
            address = re.findall(r"http://[\d.:]+", server.stderr.readline())[0]
            yield address, psutil.Process(server.pid)
        finally:
            server.terminate()


def start_load(address: str, script: Path, clients: int, seconds: int) -> subprocess.Popen[str]:
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout=10s", f"-s{script}"]
    return subprocess.Popen([*command, f"{address}/predict"], stdout=subprocess.PIPE, text=True)


def load_result(load: subprocess.Popen[str]) -> list[str]:
    rate, median, tail, failed = map(float, load.communicate()[0].split("RESULT")[1].split())
    return [f"{rate:,.0f}", f"{median:.1f}", f"{tail:.0f}", f"{failed:.0f}"]


def print_result(name: str, clients: int, load: subprocess.Popen[str]) -> None:
    print_row(name, clients, *load_result(load))


def write_script(export: Path, rows: Path, folder: Path) -> Path:
    """Every input is sent, under its alias, so that the peer can read the same bodies."""
    aliases = json.loads((export / "assets.extra/model.json").read_text())["inputs"]
    frame = pd.read_csv(rows, nrows=2000, keep_default_na=False)[list(aliases)]
    instances = json.loads(frame.rename(columns=aliases).to_json(orient="records"))
    (folder / "bodies").write_text(
        "".join(json.dumps({"instances": [x]}) + "\n" for x in instances)
    )
    (folder / "load.lua").write_text(_SCRIPT.replace("BODIES", str(folder / "bodies")))
    return folder / "load.lua"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    print_heading(["Server", "Clients", "Requests/s", "Median, ms", "99%, ms", "Failed"])
    with tempfile.TemporaryDirectory() as scratch:
        models = Path(scratch, "models")
        script = write_script(options.export, options.rows, Path(scratch))
        shutil.copytree(options.export, models / "1")
        plain = f"from benchmarks.load import peer; peer({str(options.export)!r})"
        with running([sys.executable, "-c", plain]) as (address, _):
            for clients in (1, 32):
                print_result("No batching", clients, start_load(address, script, clients, 10))

        with running([*COMMAND, "serve", str(models), "--port=0"]) as (address, server):
            for clients in (1, 32):
                print_result("tabkiln", clients, start_load(address, script, clients, 10))
            load, megabytes = start_load(address, script, 32, options.seconds), []
            for sixth in range(6):
                if sixth in (1, 3):
                    shutil.copytree(options.export, models / "staged")
                    (models / "staged").rename(models / str(sixth + 1))
                time.sleep(options.seconds / 6)
                megabytes.append(f"{server.memory_info().rss / 1e6:.0f}")
            print_result(f"tabkiln, {options.seconds} s with two new versions", 32, load)
            with urllib.request.urlopen(f"{address}/health") as reply:
                version = json.load(reply)["model_version_status"][0]["version"]
    print(f"\nIt ended on version {version}. Resident MB after each sixth: {', '.join(megabytes)}.")


if __name__ == "__main__":
    main()
