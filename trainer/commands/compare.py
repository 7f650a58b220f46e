"""`tabkiln compare`: score an old and a new export on the same rows, and give a verdict.

An export is a trained model on disk. The verdict on the new one is better, worse or unclear.
"""

import json
from collections.abc import Sequence
from typing import Annotated

from pydantic import BeforeValidator

from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.options import ReadOptions
from trainer.commands.inputs import read_inputs, scoring_syntax
from trainer.commands.outputs import JsonOptions, PageOptions, require_page_libraries
from trainer.commands.printing import cell_text, table_text
from trainer.job.option_groups import Metric
from utils.errors import Unmet
from utils.options import Options, one_of, option

# The verdicts that meet each value of --require.
_PASSING = {"better": ("better",), "not_worse": ("better", "unclear")}


class ComparisonOptions(Options):
    """Comparing"""

    metric: Metric | None = option(
        None, "As for train. Default: the default metric of the new model's task."
    )
    require: Annotated[str, BeforeValidator(one_of(_PASSING))] | None = option(
        None, "better or not_worse. Exit 3 unless the verdict on the new model is that."
    )


class _CompareOptions(ComparisonOptions, JsonOptions, PageOptions, RelatedOptions, ReadOptions):
    pass


SYNTAX = scoring_syntax("compare", _CompareOptions, models=("OLD", "NEW"))


def run(arguments: Sequence[str]) -> None:
    models, files, flags = read_inputs(SYNTAX, arguments)
    options = _CompareOptions.parse(flags)
    require_page_libraries(options)

    from trainer.scoring.batch import open_for_files
    from trainer.scoring.comparison import compare

    old, new = (open_for_files(model, files, options) for model in models)
    comparison = compare(old, new, files, options, options.metric)
    result = comparison.result
    # The confidence interval of the models' difference, if there is one, is printed as "A to B".
    interval = result["interval"] and " to ".join(map(cell_text, result["interval"]))
    text = table_text((result | {"interval": interval}).items(), "  ")
    print(json.dumps(result, indent=1) if options.as_json else text)
    if options.output:
        from trainer.report.command_pages import write_comparison

        write_comparison(options.output, [old.path, new.path], comparison)
    if options.require and comparison.objection:
        raise Unmet(f"--require {options.require} cannot be met, since {comparison.objection}.")
    if options.require and result["verdict"] not in _PASSING[options.require]:
        raise Unmet(f"the verdict is {result['verdict']}, and --require is {options.require}.")
