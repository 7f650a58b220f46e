"""`tabkiln drift`."""

import json
from collections.abc import Sequence

from input_pipeline.options import ReadOptions
from trainer.commands.printing import drift_text
from trainer.commands.profile import Report
from trainer.commands.running import Page, read_arguments, require_page


class _Options(Report, Page, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    (model,), files, flags = read_arguments("drift", [Report, Page], arguments)
    options = _Options.parse(flags)
    require_page(options)

    from trainer.scoring.batch import open_for_files
    from trainer.scoring.drift import drift

    found = drift(export := open_for_files(model, files, options), files, options)
    print(json.dumps(found.report(), indent=1) if options.as_json else drift_text(found.report()))
    if options.output:
        from trainer.report.command_pages import write_drift

        write_drift(options.output, export, found)
