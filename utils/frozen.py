"""Frozen values, which save to JSON and arrays and load without running any stored code."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from hashlib import sha1
from typing import Any, ClassVar, dataclass_transform

import numpy as np
from pydantic import BaseModel

from utils.arrays import Arrays

Description = dict[str, Any]  # As JSON holds it.


@dataclass_transform(frozen_default=True, eq_default=False)
class Frozen:
    """The base of frozen dataclasses that are stored under the names of the class and its fields.

    A field holds a number, a string, an array, a pydantic model, another frozen value, or a list
    or dict of them.
    """

    registry: ClassVar[dict[str, type["Frozen"]]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)
        if Frozen.registry.get(cls.__name__, cls).__module__ != cls.__module__:
            raise TypeError(f"another frozen class is already named {cls.__name__}")
        Frozen.registry[cls.__name__] = cls


def described(root: Frozen) -> tuple[Description, Arrays]:
    """A value as JSON and arrays. Each part is stored once, under the digest of its content."""
    values, arrays, seen = Description(), Arrays(), dict[Frozen, Description]()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            content = f"{value.dtype}{value.shape}".encode() + value.tobytes()
            arrays[key := _digest(content)] = value
            return {"array": key}
        if isinstance(value, Frozen):
            if value not in seen:
                own = {each.name: plain(getattr(value, each.name)) for each in _fields(value)}
                stored = {"class": type(value).__name__, "fields": own}
                values[key := _digest(json.dumps(stored).encode())] = stored
                seen[value] = {"value": key}
            return seen[value]
        if isinstance(value, BaseModel):
            return {"model": value.model_dump(mode="json", by_alias=True, exclude_defaults=True)}
        if isinstance(value, dict):
            return {"dict": {name: plain(each) for name, each in value.items()}}
        if isinstance(value, list | tuple):
            return [plain(each) for each in value]
        return value.item() if isinstance(value, np.generic) else value

    return {"root": plain(root), "values": values, "arrays": list(arrays)}, arrays


def restored(description: Description, arrays: Arrays, shared: dict[str, Frozen]) -> Any:
    """The inverse of `described`. Values restored with one `shared` dict share equal parts."""

    def built(stored: Any, annotation: Any = None) -> Any:
        if isinstance(stored, list):
            return [built(each) for each in stored]
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        if kind == "array":
            return arrays[content]
        if kind == "model":
            return annotation.model_validate(content)
        if kind == "dict":
            return {name: built(each) for name, each in content.items()}
        if content not in shared:
            own = description["values"][content]
            cls = Frozen.registry[own["class"]]
            types = {each.name: each.type for each in _fields(cls)}
            shared[content] = cls(**{x: built(own["fields"][x], types[x]) for x in own["fields"]})
        return shared[content]

    return built(description["root"])


def parts(value: object) -> Iterator[Frozen]:
    """The frozen values inside a value, itself included."""
    if isinstance(value, Frozen):
        yield value
        value = [getattr(value, each.name) for each in _fields(value)]
    if isinstance(value, list):
        for each in value:
            yield from parts(each)


def _fields(value: Any) -> tuple[Any, ...]:
    return fields(value)


def _digest(content: bytes) -> str:
    return sha1(content, usedforsecurity=False).hexdigest()
