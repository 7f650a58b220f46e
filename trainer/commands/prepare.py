"""`tabkiln prepare`."""

import json
from collections.abc import Sequence

from input_pipeline.options import LabelOptions, ReadOptions
from input_pipeline.preparing.options import CopyOptions, PrepareOptions
from trainer.commands.flags import Parser
from trainer.commands.printing import aligned
from trainer.commands.profile import Report
from utils.log import notice


class _Options(Report, PrepareOptions):
    pass


def run(arguments: Sequence[str]) -> None:
    usage = "PATH... --target_var COLUMN --output DIR [FLAGS]"
    parser = Parser("prepare", [CopyOptions, LabelOptions, Report, ReadOptions], usage)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Files, folders or globs.")
    flags = parser.read(arguments)
    paths = flags.pop("paths")
    options = _Options.parse(flags)

    from input_pipeline.column import LARGEST_VOCABULARY
    from input_pipeline.preparing.prepare import prepare

    shards, classes = prepare(paths, options)
    kept, total = shards.kept.total(), shards.total.total()
    tables = {"shard": [(name, shards.kept[name], rows) for name, rows in shards.total.items()]}
    if len(classes.total) <= LARGEST_VOCABULARY:
        ranked = classes.total.most_common()
        tables["class"] = [(label, classes.kept[label], rows) for label, rows in ranked]
    if total and not kept:
        notice("no row was kept, so the copies hold only their headers.")
    if options.as_json:
        parts = {
            f"by_{title}": {name: {"kept": some, "total": rows} for name, some, rows in table}
            for title, table in tables.items()
        }
        print(json.dumps({"kept": kept, "total": total, **parts}, indent=1))
        return
    for title, table in tables.items():
        rows = [(name or "(no label)", *counts) for name, *counts in table]
        print(f"{aligned([(title, 'kept', 'total'), *rows])}\n")
    print(f"kept {kept:,} of {total:,} rows in {options.output}")
