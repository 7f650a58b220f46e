"""`tabkiln prepare`: copy shards, filtered or subsampled by label, and print what was kept.

A shard is one of the files that make up a table.
"""

import json
from collections.abc import Sequence

from input_pipeline.options import LabelOptions, ReadOptions
from input_pipeline.preparing.options import CopyOptions, PrepareOptions
from trainer.commands.flags import PATHS, Syntax
from trainer.commands.outputs import JsonOptions
from trainer.commands.printing import table_text
from utils.log import notice


class _PrepareCommandOptions(JsonOptions, PrepareOptions):
    pass


_USAGE = "PATH... --target_var COLUMN --output DIR [FLAGS]"
SYNTAX = Syntax("prepare", _USAGE, [CopyOptions, LabelOptions, JsonOptions, ReadOptions], [PATHS])


def run(arguments: Sequence[str]) -> None:
    flags = SYNTAX.read(arguments)
    paths = flags.pop("PATH")
    options = _PrepareCommandOptions.parse(flags)

    from input_pipeline.column import LARGEST_VOCABULARY
    from input_pipeline.preparing.prepare import prepare

    # Each result has two counters of rows, `kept` and `total`: by shard, and by label.
    shards, classes = prepare(paths, options)
    kept, total = shards.kept.total(), shards.total.total()
    # Each row of a table has a name, how many rows were kept, and how many there were.
    tables = {"shard": [(name, shards.kept[name], rows) for name, rows in shards.total.items()]}
    if len(classes.total) <= LARGEST_VOCABULARY:  # More labels are too many to list.
        ranked = classes.total.most_common()
        tables["class"] = [(label, classes.kept[label], rows) for label, rows in ranked]
    if total and not kept:
        notice("no row was kept, so the copies hold only their headers.")
    if options.as_json:
        report: dict[str, object] = {"kept": kept, "total": total}
        for title, table in tables.items():
            report[f"by_{title}"] = {name: {"kept": x, "total": y} for name, x, y in table}
        print(json.dumps(report, indent=1))
        return
    for title, table in tables.items():
        rows = [(name or "(no label)", *counts) for name, *counts in table]
        print(f"{table_text([(title, 'kept', 'total'), *rows])}\n")
    print(f"kept {kept:,} of {total:,} rows in {options.output}")
