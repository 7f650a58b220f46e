"""Flags, generated from the options classes."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn, get_args, get_origin

from trainer.commands.main import COMMANDS
from trainer.job.config_file import ALIASES
from utils.errors import InputError, flag_suggestion
from utils.options import Options

_BOOLEANS = ("true", "false", "none")


class Parser(argparse.ArgumentParser):
    """Collects each given flag's raw text. The options classes then validate it."""

    def __init__(self, command: str, groups: Sequence[type[Options]], usage: str) -> None:
        super().__init__(
            prog=f"tabkiln {command}",
            usage=f"%(prog)s {usage}",
            description=COMMANDS[command.split()[0]],
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        self._switches: set[str] = set()
        self._lists: set[str] = set()
        self._several: set[str] = set()
        for options in groups:
            group = self.add_argument_group(options.__doc__)
            for name, field in options.flags().items():
                spellings = [f"--{name}", *(f"--{old}" for old in ALIASES if ALIASES[old] == name)]
                text = described(field).replace("%", "%%")
                if field.annotation is bool:
                    self._switches.add(spellings[0])
                    group.add_argument(*spellings, help=text, metavar="[True|False]")
                elif get_origin(field.annotation) is tuple:
                    self._lists.add(spellings[0])
                    group.add_argument(
                        *spellings, help=text, metavar="X", nargs="+", action="extend"
                    )
                elif _is_one_or_several(field.annotation) and not usage.startswith("PATH"):
                    self._several.add(spellings[0])
                    # As for any flag of one value, the last one wins. Paths must not be swallowed.
                    group.add_argument(*spellings, help=text, metavar="X", nargs="+")
                else:
                    group.add_argument(*spellings, help=text, metavar="X")

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        given, extra = self.parse_known_intermixed_args(self._spelled(arguments))
        if extra and extra[0].startswith("--"):
            flag = extra[0].partition("=")[0]
            advice = flag_suggestion(
                flag, self._option_string_actions, f"See '{self.prog} --help'."
            )
            raise InputError(f"there is no flag {flag}. {advice}")
        if extra:
            self.error(f"{extra[0]!r} belongs to no flag")
        return vars(given)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.removeprefix('argument ')}. See '{self.prog} --help'.")

    def _spelled(self, arguments: Sequence[str]) -> list[str]:
        """With underscores, a value on every switch, and dashed values tied to their flag."""
        spelled: list[str] = []
        for argument in arguments:
            last = spelled[-1] if spelled else ""
            flag = last.partition("=")[0]
            if re.match(r"--[A-Za-z]", argument):
                name, equals, value = argument[2:].partition("=")
                spelled.append(f"--{name.replace('-', '_')}{equals}{value}")
            elif last in self._switches:
                spelled[-1:] = (
                    [f"{last}={argument}"] if argument.lower() in _BOOLEANS else [last, argument]
                )
            elif last in self._option_string_actions and argument[:1] == "-" and argument != "-h":
                spelled[-1] = f"{last}={argument}"
            elif flag in self._several and "=" in last and argument[:1] != "-":
                spelled[-1:] = [*last.split("=", 1), argument]
            elif flag in self._lists and "=" in last and self._takes_no_paths():
                spelled.append(f"{flag}={argument}")
            else:
                spelled.append(argument)
        return [f"{each}=True" if each in self._switches else each for each in spelled]

    def _takes_no_paths(self) -> bool:
        return not self._get_positional_actions()


def _is_one_or_several(annotation: object) -> bool:
    return any(get_origin(each) is tuple for each in get_args(annotation))


def described(field: Any) -> str:
    """A flag's help text, with its default."""
    default = field.default
    if isinstance(default, tuple):
        default = " ".join(map(str, default))
    unset = default is None or default is False or default in ("", {})
    return field.description if unset else f"{field.description} Default: {default}."
