"""`tabkiln compare`."""

import json
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator

from input_pipeline.options import ReadOptions
from trainer.commands.printing import aligned, shown
from trainer.commands.profile import Report
from trainer.commands.running import Page, read_arguments, require_page
from trainer.job.option_groups import Metric
from utils.errors import Unmet
from utils.options import Options, one_of, option

_PASSING = {"better": ("better",), "not_worse": ("better", "unclear")}


class Comparing(Options):
    """Comparing"""

    metric: Metric | None = option(None, "As for train. Default: the new model's loss.")
    require: Annotated[str, BeforeValidator(one_of(_PASSING))] | None = option(
        None, "better or not_worse. Exit 3 unless the verdict on the new model is that."
    )


class _Options(Comparing, Report, Page, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    groups = Comparing, Report, Page
    models, files, flags = read_arguments("compare", groups, arguments, ("OLD", "NEW"))
    options = _Options.parse(flags)
    require_page(options, files)

    from trainer.scoring.batch import open_for_files
    from trainer.scoring.comparison import compare

    old, new = (open_for_files(model, files, options) for model in models)
    comparison = compare(old, new, files, options, options.metric)
    result = comparison.result
    interval = result["interval"] and " to ".join(map(shown, result["interval"]))
    text = aligned((result | {"interval": interval}).items(), "  ")
    print(json.dumps(result, indent=1) if options.as_json else text)
    if options.output:
        from trainer.report.command_pages import write_comparison

        write_comparison(options.output, [old.path, new.path], comparison)
    if options.require and comparison.objection:
        raise Unmet(f"--require {options.require} cannot be met, since {comparison.objection}.")
    if options.require and result["verdict"] not in _PASSING[options.require]:
        raise Unmet(f"the verdict is {result['verdict']}, and --require is {options.require}.")
