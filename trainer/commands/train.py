"""`tabkiln train`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trainer.commands.flags import Parser
from trainer.commands.printing import later_text, leaderboard_text, metrics_text
from trainer.job.config_file import with_config
from trainer.job.host import Host
from trainer.job.options import GROUPS, TrainOptions
from trainer.vertex.environment import with_vertex_environment
from utils.errors import InputError
from utils.log import show
from utils.options import Options
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    from trainer.pipeline import Result


def run(arguments: Sequence[str]) -> None:
    flags = read_flags("train", "--train_csv_path PATH... --target_var COLUMN [FLAGS]", arguments)
    flags, host = with_vertex_environment(with_config(flags))
    train(checked(flags), host)


def checked(flags: dict[str, Any]) -> TrainOptions:
    if flags.get("train_csv_path") in (None, "None", ["None"], []):
        raise InputError("--train_csv_path is required: name the files to learn from.")
    return TrainOptions.parse(flags)


def read_flags(
    command: str, usage: str, arguments: Sequence[str], more: Sequence[type[Options]] = ()
) -> dict[str, Any]:
    """As typed, with `config` still to be read."""
    parser = Parser(command, [*more, *GROUPS], usage)
    parser.add_argument("--config", metavar="FILE", help="YAML or JSON options. Flags win over it.")
    return parser.read(arguments)


def train(options: TrainOptions, host: Host | None = None) -> "Result | None":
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
            beside = {name: own[part] for name, own in result.metrics["baselines"].items()}
            show(f"{title}:\n{metrics_text(result.metrics[part], beside)}")
    if result.metrics.get("later", {}).get("clearly_worse"):
        show(later_text(result.metrics["later"]))
    report = storage.join(result.job_dir, "report.html")
    show(f"job folder: {result.job_dir}\nreport: {report}\nexport: {result.export}")
    return result
