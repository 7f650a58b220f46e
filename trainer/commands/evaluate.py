"""`tabkiln evaluate`: score an exported model on labelled rows."""

import json
from collections.abc import Sequence

from input_pipeline.framings.related.options import RelatedOptions
from input_pipeline.options import ReadOptions, SegmentOptions
from input_pipeline.requests.options import OriginOptions
from trainer.commands.inputs import read_inputs, scoring_syntax
from trainer.commands.outputs import JsonOptions, PageOptions, require_page_libraries
from trainer.commands.printing import metrics_text, segments_text
from trainer.job.option_groups import ShotOptions


class _EvaluateOptions(
    SegmentOptions,
    OriginOptions,
    JsonOptions,
    PageOptions,
    ShotOptions,
    RelatedOptions,
    ReadOptions,
):
    pass


SYNTAX = scoring_syntax("evaluate", _EvaluateOptions)


def run(arguments: Sequence[str]) -> None:
    """Print the model's scores, and with `--output` write them to an HTML page too."""
    (model,), files, flags = read_inputs(SYNTAX, arguments)
    options = _EvaluateOptions.parse(flags)
    require_page_libraries(options)

    from models.heads.sample import ScoredSample
    from trainer.scoring.batch import open_for_files
    from trainer.scoring.evaluation import evaluate

    export = open_for_files(model, files, options)
    # The page's charts are drawn from a sample of the scored rows.
    sample = ScoredSample(export.head.outputs.width) if options.output else None
    report = evaluate(
        export, files, options, options.shot_bounds, options.by, sample, options.origins
    )
    if options.as_json:
        print(json.dumps(report, indent=1))
    else:
        print(metrics_text(report))
        if options.by is not None:
            # Print each target's scores by segment: the rows that share a value of `--by`, or a
            # range of values. A head is one target's task, and its prefix names that target.
            for prefix, head in export.head.by_prefix.items():
                metric = head.report_section.segment_metric
                print(f"\n{segments_text(options.by, report, prefix, metric)}")
    if options.output and sample:
        from trainer.report.command_pages import write_evaluation

        # A sample has an entry for each model that scored the rows, and here there is one model.
        write_evaluation(options.output, export, report, sample.rows()[0], options.by)
