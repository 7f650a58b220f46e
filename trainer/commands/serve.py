"""`tabkiln serve`: answer HTTP requests with an exported model.

`AIP_STORAGE_URI` is the environment variable in which Vertex AI gives a container its model.
"""

import os
from collections.abc import Sequence

from trainer.commands.flags import Positional, Syntax
from trainer.serving.options import ServeOptions
from utils.errors import InputError

_MODEL_HELP = "A SavedModel folder, or an export folder to watch. Default: AIP_STORAGE_URI."

SYNTAX = Syntax("serve", "MODEL [FLAGS]", [ServeOptions], [Positional("MODEL", _MODEL_HELP, "?")])


def run(arguments: Sequence[str]) -> None:
    flags = SYNTAX.read(arguments)
    model = flags.pop("MODEL", None) or os.environ.get("AIP_STORAGE_URI")
    options = ServeOptions.parse(flags)
    if not model:
        raise InputError("name the export to serve: tabkiln serve MODEL.")

    from trainer.export.versions import find_export
    from trainer.serving.server import serve

    find_export(model)  # Refuses an absent export before a port is opened.
    serve(model, options)
