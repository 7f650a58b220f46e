"""A one-row request's wait while six large ones are being answered, beside an earlier release.

python -m benchmarks.large_requests JOB ROWS.csv RELEASE_CHECKOUT RELEASE_JOB [--seconds 20]

The jobs are of the same table. `curl` sends each large body of 14 MB again and again.
"""

import argparse
import http.client
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.load import running
from benchmarks.tables import COMMAND, print_heading, print_row

_LARGE_BYTES, _SENDERS = 14_000_000, 6


def milliseconds(address: str, body: str, end: float) -> list[float]:
    connection, spans = http.client.HTTPConnection(address.removeprefix("http://")), []
    while time.monotonic() < end:
        began = time.perf_counter()
        connection.request("POST", "/predict", body.encode())
        assert b"predictions" in connection.getresponse().read()
        spans.append(1000 * (time.perf_counter() - began))
        time.sleep(0.01)
    return spans


def send_until(address: str, body: Path, end: float) -> int:
    command, sent = ["curl", "-sf", "-o/dev/null", "--noproxy", "*", f"-d@{body}"], 0
    while time.monotonic() < end:
        subprocess.run([*command, f"{address}/predict"], check=True)
        sent += 1
    return sent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("job", "rows", "release", "release_job"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--seconds", type=int, default=20)
    options = parser.parse_args()
    rows = json.loads(pd.read_csv(options.rows, nrows=1000).to_json(orient="records"))
    rows = (rows * 100)[: _LARGE_BYTES * len(rows) // len(json.dumps(rows))]
    small = json.dumps({"instances": rows[:1]})
    print_heading(["Server", "Alone, ms", "Beside them, ms", "99%, ms", "Large rows/s"])
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(_SENDERS) as pool:
        (large := Path(scratch, "large.json")).write_text(json.dumps({"instances": rows}))
        servers = ("tabkiln", options.job, None), ("release", options.release_job, options.release)
        for name, job, checkout in servers:
            with running([*COMMAND, "serve", str(job), "--port=0"], checkout) as (address, _):
                alone = milliseconds(address, small, time.monotonic() + 3)
                end = (began := time.monotonic()) + options.seconds
                senders = [pool.submit(send_until, address, large, end) for _ in range(_SENDERS)]
                beside = milliseconds(address, small, end)
                rate = sum(x.result() for x in senders) * len(rows) / (time.monotonic() - began)
            figures = np.median(alone), *np.quantile(beside, [0.5, 0.99])
            print_row(name, *(f"{each:.1f}" for each in figures), f"{rate:,.0f}")


if __name__ == "__main__":
    main()
