"""Parsing a command's arguments. Its flags are generated from the fields of options classes."""

import argparse
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, get_args, get_origin

from trainer.commands.main import COMMANDS
from trainer.job.config_file import ALIASES
from utils.errors import InputError, flag_suggestion
from utils.options import Options

_SWITCH_VALUES = ("true", "false", "none")
# Flags that take one value or several, and whose values add up when they are repeated.
_REPEATABLE = ("group_column",)


class Positional(NamedTuple):
    """An argument that is not a flag. `nargs` is as in `argparse`: "+" or "?"."""

    name: str
    help: str
    nargs: str | None = None


PATHS = Positional("PATH", "Files, folders or globs.", "+")


@dataclass(frozen=True)
class Syntax:
    """What a command takes. Its `--help` and its row in docs/reference/flags.md come from this.

    Attributes:
        command: The words after `tabkiln`, such as "vertex submit".
        usage: What follows those in the usage line.
        groups: The options classes whose fields are its flags. Each is a section of `--help`,
            whose title is the class's docstring.
        positionals: Its other arguments, in order.
        takes_config: Whether it has `--config`.
    """

    command: str
    usage: str
    groups: Sequence[type[Options]]
    positionals: Sequence[Positional] = ()
    takes_config: bool = False

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        """Return the raw text of each flag that was given, and of each positional, by name.

        One that takes several values gives a list. An options class then validates the flags.
        """
        return _FlagParser(self).read(arguments)


class _FlagParser(argparse.ArgumentParser):
    """The parser of one `Syntax`. It raises `InputError`, and accepts more spellings of a flag."""

    def __init__(self, syntax: Syntax) -> None:
        super().__init__(
            prog=f"tabkiln {syntax.command}",
            usage=f"%(prog)s {syntax.usage}",
            description=COMMANDS[syntax.command.split()[0]],
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        self._has_positionals = bool(syntax.positionals)
        self._switches: set[str] = set()  # Flags whose value may be left out, and is then True.
        self._lists: set[str] = set()  # Flags whose values add up when they are repeated.
        # Flags that take one value or several. When one is repeated, only its last use counts.
        self._one_or_several: set[str] = set()
        # Flags whose every use is a list of words, each with the WORDs that it takes as WORD=VALUE.
        self._phrases: dict[str, Sequence[str]] = {}
        for options in syntax.groups:
            section = self.add_argument_group(options.__doc__)
            for name, field in options.flags().items():
                self._add_flag(section, name, field)
        for name, text, nargs in syntax.positionals:
            self.add_argument(name, help=text, nargs=nargs, default=None)
        if syntax.takes_config:
            text = "YAML or JSON options. Flags win over it."
            self.add_argument("--config", metavar="FILE", help=text)

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        parsed, extra = self.parse_known_intermixed_args(self._normalised(self._phrased(arguments)))
        if extra and extra[0].startswith("--"):
            flag = extra[0].partition("=")[0]
            see_help = f"See '{self.prog} --help'."
            advice = flag_suggestion(flag, self._option_string_actions, see_help)
            raise InputError(f"there is no flag {flag}. {advice}")
        if extra:
            self.error(f"{extra[0]!r} belongs to no flag")
        return vars(parsed)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.removeprefix('argument ')}. See '{self.prog} --help'.")

    def _add_flag(self, section: Any, name: str, field: Any) -> None:
        """Add a flag to a section of `--help`, in the form that its pydantic `field` calls for."""
        flag = f"--{name}"
        settings: dict[str, Any] = {"help": help_text(field).replace("%", "%%"), "metavar": "X"}
        may_be_tuple = any(get_origin(kind) is tuple for kind in get_args(field.annotation))
        if field.json_schema_extra:
            self._phrases[flag] = field.json_schema_extra["words"]
            settings |= {"action": "append", "type": json.loads}
        elif field.annotation is bool:
            self._switches.add(flag)
            settings["metavar"] = "[True|False]"
        elif get_origin(field.annotation) is tuple:
            self._lists.add(flag)
            settings |= {"nargs": "+", "action": "extend"}
        elif name in _REPEATABLE and self._has_positionals:  # One value leaves the paths alone.
            settings["action"] = "append"
        elif name in _REPEATABLE:
            self._lists.add(flag)
            settings |= {"nargs": "+", "action": "extend"}
        elif may_be_tuple and not self._has_positionals:  # It would swallow the positionals.
            self._one_or_several.add(flag)
            settings["nargs"] = "+"
        aliases = [f"--{alias}" for alias in ALIASES if ALIASES[alias] == name]
        section.add_argument(flag, *aliases, **settings)

    def _phrased(self, arguments: Sequence[str]) -> Iterator[str]:
        """Yield the arguments, with each use of a flag of several words as one, in JSON.

        Where the command has positionals, the flag takes only the words that it knows.
        """
        rest = deque(arguments)
        while rest:
            argument = rest.popleft()
            flag, _, first = argument.partition("=")
            if flag not in self._phrases or not (first or rest):
                yield argument
                continue
            words = [first or rest.popleft()]
            while rest and not rest[0].startswith("-"):
                if self._has_positionals and not rest[0].startswith(
                    tuple(f"{x}=" for x in self._phrases[flag])
                ):
                    break
                words.append(rest.popleft())
            if words != ["None"]:
                yield f"{flag}={json.dumps(words)}"

    def _normalised(self, arguments: Iterable[str]) -> list[str]:
        """Rewrite the arguments in the spellings that `argparse` reads as they were meant."""
        words: list[str] = []
        for argument in arguments:
            previous = words[-1] if words else ""
            flag, equals, first_value = previous.partition("=")
            is_dashed = argument.startswith("-")
            if re.match(r"--[A-Za-z]", argument):  # --job-dir is --job_dir.
                name, equals, value = argument[2:].partition("=")
                words.append(f"--{name.replace('-', '_')}{equals}{value}")
            elif previous in self._switches:
                if argument.lower() in _SWITCH_VALUES:
                    words[-1] = f"{previous}={argument}"
                else:
                    words.append(argument)
            elif previous in self._option_string_actions and is_dashed and argument != "-h":
                words[-1] = f"{previous}={argument}"  # In --condition -x, the -x is no flag.
            elif flag in self._one_or_several and equals and not is_dashed:
                words[-1:] = [flag, first_value, argument]  # --target_var=a b
            elif flag in self._lists and equals and not self._has_positionals:
                words.append(f"{flag}={argument}")  # --to_drop=a b
            else:
                words.append(argument)
        return [f"{word}=True" if word in self._switches else word for word in words]


def help_text(field: Any) -> str:
    """Return a flag's description, followed by its default if it has one."""
    default = field.default
    if isinstance(default, tuple):
        default = " ".join(map(str, default))
    is_unset = default is None or default is False or default in ("", {})
    return field.description if is_unset else f"{field.description} Default: {default}."
