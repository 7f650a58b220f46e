"""The command line: choosing a command, and turning its end into an exit status."""

import gc
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from utils.errors import FULL_DISK, InputError, Unmet, suggestion

# Each command's line of --help. Its code is in the module of its name.
COMMANDS = {
    "train": "Profile, train, evaluate and export.",
    "demo": "Train on a built-in table, then show a few predictions.",
    "profile": "Show a table's rows, column kinds and statistics.",
    "predict": "Write an export's predictions, in input order.",
    "forecast": "Write the steps ahead of each series, with quantiles.",
    "evaluate": "Score an export on labelled rows.",
    "compare": "Say whether a new export is better than an old one.",
    "drift": "Show which columns have moved since training.",
    "explain": "Write each column's contribution to each prediction.",
    "features": "Write a model's inputs, with those that it derives from related tables.",
    "prepare": "Copy shards, filtered or subsampled by label.",
    "serve": "Answer HTTP requests with an export.",
    "vertex": "Create and follow Vertex AI jobs and endpoints.",
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM, as an exception, so that temporary files are removed on the way out."""


def main(arguments: Sequence[str]) -> int:
    """Run the command that the arguments name, and return its exit status.

    The status is 1 for a failure of the system, 2 for bad input, and 3 if the work is done but its
    result is not what the user required. After a signal it is 128 plus the signal's number.
    """
    try:
        _dispatch(arguments)
        sys.stdout.flush()
    except InputError as error:
        _print_error(str(error))
        return 2
    except Unmet as error:
        sys.stdout.flush()
        _print_error(str(error))
        return 3
    except KeyboardInterrupt as interruption:
        _print_error("interrupted", logging.INFO)
        return 128 + (signal.SIGTERM if isinstance(interruption, _Terminated) else signal.SIGINT)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fix = " Free some space and run the same command again." if error.errno in FULL_DISK else ""
        _print_error(f"{place}{error.strerror or error}.{fix}")
        return 1
    return 0


def run_and_exit(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command as the whole process, and end the process with its status.

    It skips Python's teardown, which takes seconds once TensorFlow is loaded.
    """

    def terminate(*_: object) -> None:
        raise _Terminated

    signal.signal(signal.SIGTERM, terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a label's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    # At the default threshold, garbage collection takes a third of TensorFlow's import time.
    gc.set_threshold(200_000)
    try:
        status = main(sys.argv[1:] if arguments is None else arguments)
    except SystemExit as leaving:  # After --help.
        status = leaving.code if isinstance(leaving.code, int) else 1
    except Exception:
        _print_error(traceback.format_exc().rstrip(), logging.CRITICAL)
        status = 1
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def _print_error(message: str, level: int = logging.ERROR) -> None:
    """Print a message on standard error, whatever `--logging_level` is."""
    from utils.log import formatted

    print(formatted(message, level), file=sys.stderr)


def command_module(command: str) -> ModuleType:
    return import_module(f"trainer.commands.{command}")


def _dispatch(arguments: Sequence[str]) -> None:
    if not arguments:
        raise InputError(f"name a command.\n\n{_help()}")
    command = arguments[0]
    if command in ("-h", "--help", "help"):
        print(_help())
    elif command == "--version":
        from importlib.metadata import version

        print(f"tabkiln {version('tabkiln')}")
    elif command in COMMANDS:
        command_module(command).run(arguments[1:])
    else:
        raise InputError(f"there is no command {command!r}. {suggestion(command, COMMANDS)}")


def _help() -> str:
    listed = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    return f"usage: tabkiln COMMAND ...\n\n{listed}\n\n'tabkiln COMMAND --help' lists its flags."
