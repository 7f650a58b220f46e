"""The arguments of the commands that run an export on files, as in `predict MODEL PATH...`."""

from collections.abc import Sequence
from typing import Any

from trainer.commands.flags import PATHS, Positional, Syntax
from utils.options import Options, Texts, option

_MODEL_HELP = "A SavedModel folder, an export folder or a job folder."


# The docstring of a group of flags is its heading in --help.
class FutureOptions(Options):
    """Steps ahead"""

    future: Texts = option(
        (),
        "Files with the series, time and known columns of the steps ahead, and the static "
        "columns of any new series.",
    )


def scoring_syntax(
    command: str, options: type[Options], models: Sequence[str] = ("MODEL",)
) -> Syntax:
    """Return the syntax of a command whose positional arguments are exports, and then files.

    `models` has each export's name in the usage line. Each base class of `options` is one group of
    the command's flags.
    """
    positionals = [*(Positional(name, _MODEL_HELP) for name in models), PATHS]
    return Syntax(command, f"{' '.join(models)} PATH... [FLAGS]", options.__bases__, positionals)


def read_inputs(
    syntax: Syntax, arguments: Sequence[str]
) -> tuple[list[str], list[str], dict[str, Any]]:
    """Return the exports, the files and the raw flags of a command with a `scoring_syntax`.

    Refuses an absent export or file, and an `--output` that the command would also read.
    """
    flags = syntax.read(arguments)

    from input_pipeline.reading.paths import expand
    from trainer.commands.overwriting import require_harmless_output
    from trainer.export.versions import find_export

    *exports, paths = (flags.pop(positional.name) for positional in syntax.positionals)
    versions = [find_export(export) for export in exports]
    files = expand(paths)
    require_harmless_output(flags, files, [*exports, *versions])
    return exports, files, flags
