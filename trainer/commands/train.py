"""`tabkiln train`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from trainer.commands.flags import Parser
from trainer.commands.printing import leaderboard_text, metrics_text
from trainer.config_file import with_config
from trainer.options import GROUPS, TrainOptions
from utils.errors import InputError
from utils.stopwatch import Stopwatch

if TYPE_CHECKING:
    from trainer.job import Result


def run(arguments: Sequence[str]) -> None:
    flags = read_flags("train", "--train_csv_path PATH... --target_var COLUMN [FLAGS]", arguments)
    if flags.get("train_csv_path") in (None, "None", ["None"], []):
        raise InputError("--train_csv_path is required: name the files to learn from.")
    train(TrainOptions.parse(flags))


def read_flags(command: str, usage: str, arguments: Sequence[str]) -> dict[str, Any]:
    parser = Parser(command, GROUPS, usage)
    parser.add_argument("--config", metavar="FILE", help="YAML or JSON options. Flags win over it.")
    return with_config(parser.read(arguments))


def train(options: TrainOptions) -> "Result":
    clock = Stopwatch.since_process_start()
    with clock.stage("start"):
        from trainer.job import run_job
        from utils import storage
        from utils.formats import read_stamped
    result = run_job(options, options.train_csv_path, options.eval_csv_path or None, clock)
    if "trials" in result.metrics["training"]:
        print(leaderboard_text(read_stamped(storage.join(result.job_dir, "leaderboard.json"))))
    for part, title in (("eval", "validation"), ("test", "test")):
        if part in result.metrics:
            print(f"{title}:\n{metrics_text(result.metrics[part])}")
    print(f"job folder: {result.job_dir}\nexport: {result.export}")
    return result
