"""A search's trials a minute on one single-thread Dask worker, and on two.

python -m benchmarks.workers DATA_FOLDER [--table telco_churn] [--max_trials 40]
"""

import argparse
import resource
import tempfile
from pathlib import Path

from distributed import Client, LocalCluster

from benchmarks.tables import print_heading, print_row, tables, train


def processor_seconds(who: int = resource.RUSAGE_SELF) -> float:
    return sum(resource.getrusage(who)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", default="telco_churn")
    parser.add_argument("--name", default="boostedtrees")
    parser.add_argument("--max_trials", type=int, default=40)
    options = parser.parse_args()
    table = tables(options.data)[options.table]
    print_heading(["Workers", "Search, s", "Trials a minute", "Workers' share of CPU", "Score"])
    for count in (1, 2):
        pages = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with (
            LocalCluster(n_workers=count, threads_per_worker=1, scheduler_kwargs=pages) as cluster,
            Client(cluster) as client,
            tempfile.TemporaryDirectory() as job,
        ):
            flags = ["--name", options.name, "--max_trials", options.max_trials]
            theirs = -sum(client.run(processor_seconds).values())
            own = -processor_seconds(resource.RUSAGE_CHILDREN) - processor_seconds()
            metrics, _ = train(
                table, Path(job), *flags, "--dask_scheduler", cluster.scheduler_address
            )
            theirs += sum(client.run(processor_seconds).values())
            own += processor_seconds(resource.RUSAGE_CHILDREN) + processor_seconds()
        seconds, training = metrics["seconds"]["search"], metrics["training"]
        pace, score = 60 * training["trials"] / seconds, metrics["eval"][training["metric"]]
        share = theirs / (own + theirs)
        print_row(count, f"{seconds:.0f}", f"{pace:.1f}", f"{share:.0%}", f"{score:.6g}")


if __name__ == "__main__":
    main()
