"""`tabkiln serve`."""

import os
from collections.abc import Sequence

from trainer.commands.flags import Parser
from trainer.serving.options import ServeOptions
from utils.errors import InputError


def run(arguments: Sequence[str]) -> None:
    parser = Parser("serve", [ServeOptions], "MODEL [FLAGS]")
    parser.add_argument(
        "model",
        nargs="?",
        default=None,
        metavar="MODEL",
        help="A SavedModel folder, or an export folder to watch. Default: AIP_STORAGE_URI.",
    )
    flags = parser.read(arguments)
    model = flags.pop("model", None) or os.environ.get("AIP_STORAGE_URI")
    options = ServeOptions.parse(flags)
    if not model:
        raise InputError("name the export to serve: tabkiln serve MODEL.")

    from trainer.export.versions import find_export
    from trainer.serving.server import serve

    find_export(model)
    serve(model, options)
