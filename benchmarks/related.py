"""Related tables: accuracy beside featuretools, and the time and memory of the derived columns.

python -m benchmarks.related accuracy DATA_FOLDER [--time_limit 60]
python -m benchmarks.related scale [--customers 200000]

`accuracy` runs the folder's `related` suite, and reads the peers' results from its `peers.jsonl`.
`scale` makes up a shop with 100 orders for each customer. Its peer is DuckDB, which runs the
export's own `features.sql` on the same files.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import httpx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from distributed import LocalCluster

import tabkiln
from benchmarks.scale import measured
from benchmarks.serving import median_seconds
from benchmarks.tables import COMMAND, peer_runs, print_heading, print_row, tables, train

PEERS = ("lightgbm:main table", "featuretools+lightgbm")
ORDERS_PER_CUSTOMER = 100
HOT_ORDERS = 1_000_000
DAY = 86400
START = np.datetime64("2023-01-01T00:00:00")
RUN_SQL = """
import sys, duckdb
main, orders, query, output = sys.argv[1:]
duckdb.read_csv(main).create("main")
duckdb.read_csv(orders).create("orders")
duckdb.sql(open(query).read()).write_parquet(output)
"""


def accuracy(folder: Path, time_limit: float) -> None:
    manifest = json.loads((folder / "manifest.json").read_text())
    print_heading(["Database", "tabkiln", *PEERS, "Run, s", "Of which related", "Derived columns"])
    for entry in (entry for entry in manifest if entry["suite"] == "related"):
        table, paths = tables(folder)[entry["name"]], {}
        flags = ["--time_column", entry["time"], "--time_limit", time_limit]
        for link in entry["related"]:
            name = link.pop("name")
            paths[name] = folder / f"{table.name}.{name}.csv.gz"
            flags += ["--related", f"{name}={paths[name]}", *map("=".join, link.items())]
        with tempfile.TemporaryDirectory() as job:
            metrics, seconds = train(table, Path(job), "--task_type", table.task, *flags)
            scores = tabkiln.load(job).evaluate(table.test, related=paths)
            derived = json.loads(Path(job, "schema.json").read_text())["related"]["derived"]
        errors = [scores["rmse" if table.task == "regression" else "log_loss"]]
        for peer in PEERS:
            errors += [x["error"] for x in peer_runs(folder, table.name) if x["peer"] == peer]
        times = (f"{x:.0f}" for x in (seconds, metrics["seconds"]["related"]))
        print_row(table.name, *(f"{error:.4f}" for error in errors), *times, len(derived))


def write_shop(folder: Path, customers: int, hot_orders: int = 0) -> None:
    """Write `main.csv` and `orders.csv`, whose rows are in no order.

    With `hot_orders`, one customer has so many further orders, and half of the main rows.
    """
    folder.mkdir()
    random = np.random.default_rng(0)
    count = customers * ORDERS_PER_CUSTOMER
    owners = np.r_[random.integers(customers, size=count), np.zeros(hot_orders, np.int64)]
    seconds = random.integers(730 * DAY, size=len(owners))
    amounts = random.gamma(2, 20, len(owners)).round(2)
    channels = random.integers(3, size=len(owners))
    orders = {
        "customer_id": owners,
        "ordered_at": START + seconds,
        "amount": amounts,
        "pieces": random.integers(1, 9, len(owners)),
        "channel": pa.array(["web", "shop", "phone"]).take(channels),
    }
    pyarrow.csv.write_csv(pa.table(orders), folder / "orders.csv")
    cutoffs = DAY * random.integers(365, 730, customers)
    ages = (cutoffs[owners] - seconds) / DAY
    weights = (ages > 0) * np.exp(-np.abs(ages) / 90) * amounts * (1 + channels)
    spending = np.bincount(owners, weights, customers) + random.normal(0, 50, customers)
    keys = np.arange(customers)
    if hot_orders:
        keys[::2] = 0
    main = {"customer_id": keys, "date": START + cutoffs, "spending": spending}
    pyarrow.csv.write_csv(pa.table(main), folder / "main.csv")


def scale(customers: int, scratch: Path) -> None:
    shops = {
        "A tenth": (customers // 10, 0),
        "A tenth, and one key with a million more": (customers // 10, HOT_ORDERS),
        "Whole": (customers, 0),
    }
    folders = [scratch / str(number) for number in range(len(shops))]
    for folder, size in zip(folders, shops.values(), strict=True):
        write_shop(folder, *size)
    job, output = scratch / "job", scratch / "features.parquet"

    def training(folder: Path) -> list[object]:
        flags = ["--target_var", "spending", "--time_column", "date"]
        flags += ["--name", "linearregressor", "--train_steps", "100"]
        related = ["--related", f"orders={folder}/orders.csv", "key=customer_id", "time=ordered_at"]
        paths = ["--train_csv_path", folder / "main.csv", "--job-dir", job, "--overwrite"]
        return [*COMMAND, "train", *paths, *flags, *related]

    def features(folder: Path, *flags: object) -> tuple[str, str]:
        tables = [folder / "main.csv", "--related", f"orders={folder}/orders.csv"]
        return measured(*COMMAND, "features", job, *tables, "--output", output, *flags, digits=1)

    print_heading(["Shop", "Run", "Seconds", "Peak GB"])
    _, memory = measured(*training(folders[-1]))
    seconds = json.loads((job / "metrics.json").read_text())["seconds"]
    print_row(
        "Whole", "train, until the rows have their columns", round(seconds["related"]), memory
    )
    (query,) = job.glob("export/*/assets.extra/features.sql")
    for name, folder in zip(shops, folders, strict=True):
        print_row(name, "features", *features(folder))
    print_row(
        "Whole",
        "features --memory_limit 1500MB",
        *features(folders[-1], "--memory_limit", "1500MB"),
    )
    files = folders[0] / "main.csv", folders[0] / "orders.csv", query, output
    print_row("A tenth", "DuckDB", *measured(sys.executable, "-c", RUN_SQL, *files, digits=1))
    for count in (1, 2):
        pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=count, threads_per_worker=1, scheduler_kwargs=pages) as cluster:
            took, _ = features(folders[-1], "--dask_scheduler", cluster.scheduler_address)
        print_row("Whole", f"features, {count} Dask worker(s)", took, "")
    serving(job, folders[0], query.read_text())


def serving(job: Path, folder: Path, query: str) -> None:
    """Time one instance with 100 orders: over HTTP, and its derived columns alone in DuckDB."""
    main = pd.read_csv(folder / "main.csv", nrows=1).drop(columns="spending")
    orders = pd.read_csv(folder / "orders.csv", nrows=ORDERS_PER_CUSTOMER).assign(customer_id=0)
    body = {"instances": [main.to_dict("records")[0] | {"orders": orders.to_dict("records")}]}
    command = [*COMMAND, "serve", str(job), "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        address = next(x for x in server.stderr.readline().split() if x.startswith("http://"))
        with httpx.Client(base_url=address.rstrip(",."), trust_env=False) as client:
            served = median_seconds(
                lambda: client.post("/predict", json=body).raise_for_status(), 200
            )
        server.terminate()
    with duckdb.connect() as connection:
        connection.register("main", main)
        connection.register("orders", orders)
        in_duckdb = median_seconds(lambda: connection.execute(query).fetchall(), 10)
    print(f"\nOne instance: {1000 * served:.1f} ms served, {1000 * in_duckdb:.0f} ms in DuckDB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "scale"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--time_limit", type=float, default=60)
    parser.add_argument("--customers", type=int, default=200_000)
    options = parser.parse_args()
    if options.part == "accuracy":
        accuracy(options.data, options.time_limit)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            scale(options.customers, Path(scratch))


if __name__ == "__main__":
    main()
