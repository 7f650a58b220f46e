"""`tabkiln evaluate`."""

import json
from collections.abc import Sequence

from input_pipeline.options import ReadOptions
from trainer.commands.predict import read_arguments
from trainer.commands.printing import metrics_text
from trainer.commands.profile import Report


class _Options(Report, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    model, files, flags = read_arguments("evaluate", Report, arguments)
    options = _Options.parse(flags)

    from trainer.export.saved import SavedExport
    from trainer.scoring.batch import evaluate

    report = evaluate(SavedExport(model), files, options)
    print(json.dumps(report, indent=1) if options.as_json else metrics_text(report))
