"""Loading a function of the user's, which a flag names as FILE.py:FUNCTION or MODULE:FUNCTION."""

import ast
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from importlib import import_module
from typing import Any

from utils import storage
from utils.errors import InputError, suggestion

MODULE = "_tabkiln_user_model"  # The module name under which a user's file runs.


def find_function(name: str, flag: str = "--name") -> Callable[..., Any]:
    """Run or import the source of a function, and return it. `flag` is for error messages."""
    source, _, function = name.rpartition(":")
    with blamed_on(name, flag):
        if source.endswith(".py"):
            with _importing_from(os.path.dirname(os.path.abspath(source))):
                names = _run(source, storage.read_text(source))
        else:
            with _importing_from(os.getcwd()):
                names = vars(import_module(source))
    if not callable(names.get(function)):
        known = [key for key in names if callable(names[key]) and not key.startswith("_")]
        raise InputError(f"{source} has no function {function!r}. {suggestion(function, known)}")
    return names[function]


def fingerprints(names: Iterable[str]) -> dict[str, str]:
    """Return a digest of each function's source file, by the file's name.

    Comments and layout do not count. A job uses these to tell whether the user's code has changed.
    Files of one name in different folders share an entry, which lists all their digests.
    """
    digests: dict[str, set[str]] = defaultdict(set)
    for name in names:
        source = name.rpartition(":")[0]
        module_file = getattr(sys.modules.get(source), "__file__", None)
        path = source if source.endswith(".py") else module_file
        # The running script is left out, since it also holds the job's options.
        if path and path.endswith(".py") and source != "__main__":
            with blamed_on(name):
                code = ast.unparse(ast.parse(storage.read_text(path)))
            digests[os.path.basename(path)].add(sha256(code.encode()).hexdigest())
    return {file: " ".join(sorted(of_file)) for file, of_file in digests.items()}


@contextmanager
def blamed_on(name: str, flag: str = "--name") -> Iterator[None]:
    """Turn an error in the block into an `InputError` that names the line of the user's source."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        source = name.rpartition(":")[0]
        ending = source if source.endswith(".py") else source.replace(".", os.sep) + ".py"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename.endswith(ending)]
        place = f"{source}, line {lines[-1]}" if lines else f"{flag} {name}"
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error


@cache
def _run(path: str, code: str) -> dict[str, Any]:
    """Run a file's code once, as a module, and return the names that it defines."""
    module = sys.modules[MODULE] = type(sys)(MODULE)
    module.__file__ = path
    exec(compile(code, path, "exec"), vars(module))
    return vars(module)


@contextmanager
def _importing_from(folder: str) -> Iterator[None]:
    """Let the block import modules from a folder."""
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
