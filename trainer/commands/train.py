"""`tabkiln train`: run a job, and print its leaderboard, its scores and where its files are."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trainer.commands.flags import Syntax
from trainer.commands.printing import later_text, leaderboard_text, metrics_text
from trainer.job.config_file import with_config
from trainer.job.host import Host
from trainer.job.options import GROUPS, TrainOptions
from trainer.vertex.environment import with_vertex_environment
from utils.errors import InputError
from utils.log import show
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    from trainer.pipeline import JobResult

_USAGE = "--train_csv_path PATH... --target_var COLUMN [FLAGS]"
SYNTAX = Syntax("train", _USAGE, GROUPS, takes_config=True)


def run(arguments: Sequence[str]) -> None:
    flags, host = with_vertex_environment(with_config(SYNTAX.read(arguments)))
    train_and_print(parse_train_options(flags), host)


def parse_train_options(flags: dict[str, Any]) -> TrainOptions:
    """Validate the flags of `train`. Unlike `Estimator`, a command must name its files."""
    if flags.get("train_csv_path") in (None, "None", ["None"], []):
        raise InputError("--train_csv_path is required: name the files to learn from.")
    return TrainOptions.parse(flags)


def train_and_print(options: TrainOptions, host: Host | None = None) -> "JobResult | None":
    """Run the job and print its results. Of several replicas, only the chief has any.

    `host` holds what the platform that runs the job, such as Vertex AI, asks of it.
    """
    clock = Stopwatch.since_process_start()
    with clock.stage("start"):
        from trainer.pipeline import run_job
        from utils import storage
        from utils.formats import read_stamped
    result = run_job(options, options.train_csv_path, options.eval_csv_path or None, clock, host)
    if result is None:
        return None
    if "trials" in result.metrics["training"]:
        show(leaderboard_text(read_stamped(storage.join(result.job_dir, "leaderboard.json"))))
    for part, title in (("eval", "validation"), ("test", "test")):
        if part in result.metrics:
            baselines = {name: scores[part] for name, scores in result.metrics["baselines"].items()}
            show(f"{title}:\n{metrics_text(result.metrics[part], baselines)}\n")
    # "later" compares the scores on a dated table's newest rows with those on random rows.
    if result.metrics.get("later", {}).get("clearly_worse"):
        show(later_text(result.metrics["later"]))
    if storage.exists(backtests := storage.join(result.job_dir, "backtests.csv")):
        show(f"backtests: {backtests}")
    report = storage.join(result.job_dir, "report.html")
    show(f"job folder: {result.job_dir}\nreport: {report}\nexport: {result.export}")
    return result
