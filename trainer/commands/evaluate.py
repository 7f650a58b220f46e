"""`tabkiln evaluate`."""

import json
from collections.abc import Sequence

from input_pipeline.options import ReadOptions, SegmentOptions
from trainer.commands.printing import metrics_text, segments_text
from trainer.commands.profile import Report
from trainer.commands.running import Page, read_arguments, require_page
from trainer.job.option_groups import ShotOptions


class _Options(SegmentOptions, Report, Page, ShotOptions, ReadOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    groups = SegmentOptions, Report, Page, ShotOptions
    (model,), files, flags = read_arguments("evaluate", groups, arguments)
    options = _Options.parse(flags)
    require_page(options, files)

    from trainer.scoring.batch import open_for_files
    from trainer.scoring.evaluation import evaluate
    from trainer.scoring.sample import ScoredSample

    export = open_for_files(model, files, options)
    sample = ScoredSample(export.head.outputs.width) if options.output else None
    report = evaluate(export, files, options, options.shot_bounds, options.by, sample)
    if options.as_json:
        print(json.dumps(report, indent=1))
    else:
        print(metrics_text(report))
        for prefix, head in export.head.by_prefix.items() if options.by is not None else ():
            metric = head.report_section.segment_metric
            print(f"\n{segments_text(str(options.by), report, prefix, metric)}")
    if options.output and sample:
        from trainer.report.command_pages import write_evaluation

        write_evaluation(options.output, export, report, sample.rows()[0], options.by)
