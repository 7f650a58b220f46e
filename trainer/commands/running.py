"""What the commands that run an export on files have in common."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator

from input_pipeline.options import ReadOptions
from trainer.commands.flags import Parser
from utils.errors import InputError, require_trainer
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
    """The exports, the files and the flags."""
    parser = Parser(command, [*groups, ReadOptions], f"{' '.join(models)} PATH... [FLAGS]")
    for name in models:
        parser.add_argument(name, help="A SavedModel folder, an export folder or a job folder.")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Files, folders or globs.")
    flags = parser.read(arguments)

    from input_pipeline.reading.paths import expand
    from trainer.export.versions import find_export

    for name in models:
        find_export(flags[name])
    return [flags.pop(name) for name in models], expand(flags.pop("paths")), flags


def require_new(output: str | None, inputs: Sequence[str]) -> None:
    from utils.storage import absolute

    if output and absolute(output) in map(absolute, inputs):
        raise InputError(f"--output {output} is also an input. Name another file.")


def require_page(options: Page, inputs: Sequence[str]) -> None:
    """That it can be drawn, before any row is read."""
    if options.output:
        require_trainer("a page with charts", ["jinja2", "matplotlib"])
        require_new(options.output, inputs)
