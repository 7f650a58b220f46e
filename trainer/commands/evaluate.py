"""`tabkiln evaluate`."""

import json
from collections.abc import Sequence

from input_pipeline.options import ReadOptions
from trainer.commands.predict import read_arguments
from trainer.commands.printing import metrics_text
from trainer.commands.profile import Report
from trainer.job.option_groups import ShotOptions


class _Options(Report, ShotOptions, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    model, files, flags = read_arguments("evaluate", [Report, ShotOptions], arguments)
    options = _Options.parse(flags)

    from trainer.scoring.batch import evaluate, open_for_files

    report = evaluate(open_for_files(model, files, options), files, options, options.shot_bounds)
    print(json.dumps(report, indent=1) if options.as_json else metrics_text(report))
