"""What the commands that run an export on files have in common."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator

from input_pipeline.options import ReadOptions
from trainer.commands.flags import Parser
from utils.errors import require_trainer
from utils.options import Options, Text, option


def _is_page(path: str) -> str:
    if not path.lower().endswith((".html", ".htm")):
        raise ValueError("End the name with .html. For JSON, pass --json and redirect the output.")
    return path


class Page(Options):
    """Page"""

    output: Annotated[Text, AfterValidator(_is_page)] | None = option(
        None, "Also write a page with charts to this .html file."
    )


def read_arguments(
    command: str,
    groups: Sequence[type[Options]],
    arguments: Sequence[str],
    models: Sequence[str] = ("MODEL",),
) -> tuple[list[str], list[str], dict[str, Any]]:
    """Parse a command's exports, files and flags. Refuses an `--output` that it would read."""
    parser = Parser(command, [*groups, ReadOptions], f"{' '.join(models)} PATH... [FLAGS]")
    for name in models:
        parser.add_argument(name, help="A SavedModel folder, an export folder or a job folder.")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Files, folders or globs.")
    flags = parser.read(arguments)

    from input_pipeline.reading.paths import expand
    from trainer.commands.overwriting import require_harmless_output
    from trainer.export.versions import find_export

    exports = [flags.pop(name) for name in models]
    versions = [find_export(export) for export in exports]
    files = expand(flags.pop("paths"))
    require_harmless_output(flags, files, [*exports, *versions])
    return exports, files, flags


def require_page(options: Page, *_: object) -> None:
    """Refuse a page that cannot be drawn, before any row is read."""
    if options.output:
        require_trainer("a page with charts", ["jinja2", "matplotlib"])
