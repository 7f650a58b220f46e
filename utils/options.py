"""The base of every options class: one declaration serves flags, config files and keywords."""

import inspect
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from utils.errors import InputError, flag_suggestion, suggestion

Function = TypeVar("Function", bound=Callable[..., object])

_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def option(default: Any, description: str, **limits: Any) -> Any:
    """Declare an option with its default and its help text. `limits` are pydantic's, as `gt=0`."""
    return Field(default=default, description=description, **limits)


def one_of(choices: Collection[str]) -> Callable[[Any], Any]:
    """Return a validator that takes any of the choices, in upper or lower case."""
    spellings = {choice.lower(): choice for choice in choices}

    def validate(value: Any) -> Any:
        if str(value).lower() not in spellings:
            raise ValueError(suggestion(str(value), choices))
        return spellings[str(value).lower()]

    return validate


def _text(value: Any) -> Any:
    """Convert a number or a path object to text, as they may arrive from YAML or Python."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int | float) else value


def _without_numpy(value: Any) -> Any:
    """Convert NumPy's types, of which parameter grids are full, to Python's."""
    if isinstance(value, list | tuple):
        return [_without_numpy(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def words(value: Any) -> Any:
    """Return a list of values from one value or several.

    Text is split at spaces, commas and square brackets, so "[64, 32]" gives "64" and "32".
    """
    values = []
    for item in _listed(value):
        values += re.findall(r"[^\s,\[\]]+", item) if isinstance(item, str) else [item]
    return values


def _byte_count(value: Any) -> Any:
    """Convert a size such as 2GB or 512Mi to bytes.

    Pydantic's `ByteSize` refuses 512Mi, and reads 100,000 as 100.
    """
    size = re.fullmatch(r"([\d.]+) ?([kmg]i?)?b?", str(value).lower())
    return int(float(size[1]) * _SIZE_UNITS[size[2] or ""]) if size else value


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
ByteCount = Annotated[int, BeforeValidator(_byte_count)]


class Options(BaseModel):
    """Validated, unchangeable settings. A field's description is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def flags(cls) -> dict[str, Any]:
        """Return each field's pydantic `FieldInfo`, by the name of its flag."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Unpickle, with the default for each option that was added after the pickle was made."""
        values = vars(self.model_construct()) | state["__dict__"]
        super().__setstate__(state | {"__dict__": values})

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Validate raw values by their public names, with an `InputError` that names the flag.

        None and the word `None` mean that an option is not set.
        """
        for name in values.keys() - cls.flags().keys():
            advice = flag_suggestion(name, cls.flags(), "The options are the flags of --help.")
            raise InputError(f"there is no option {name!r}. {advice}")
        chosen = {
            name: _without_numpy(value) for name, value in values.items() if not is_unset(value)
        }
        try:
            return cls.model_validate(chosen)
        except ValidationError as error:
            problem = error.errors()[0]
            if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
                raise cause from None  # Its message is complete.
            reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "It must")
            if problem["loc"]:
                reason = f"--{problem['loc'][0]} cannot be {problem['input']!r}. {reason}"
            raise InputError(reason if reason.endswith((".", "?")) else f"{reason}.") from None


def is_unset(value: Any) -> bool:
    """Tell whether a raw value is None, or the word `None` as a command line gives it."""
    return value is None or (isinstance(value, str | list) and value in ("None", ["None"]))


def lists_keywords(function: Function) -> Function:
    """Spell out a function's `**keywords: Unpack[...]` for `help`, `inspect` and notebooks.

    This decorator gives the function a `__signature__` with a parameter for each key of the
    unpacked `TypedDict`. It does not change what the function accepts.
    """
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in get_args(rest.annotation)[0].__annotations__.items()
    ]
    # The `**` parameter stays, since an option may also be given under an alias.
    other_spellings = rest.replace(annotation=rest.empty)
    listed = signature.replace(parameters=[*named, *keywords, other_spellings])
    vars(function)["__signature__"] = listed
    return function
