"""Frozen values, which save to JSON and arrays and load without running any stored code.

A class and its fields are stored under *stored names*, which never change once they are released.
They start out as the Python names. To rename either in Python, declare the stored name:

    class NewName(Frozen, stored_as="OldName"):
        new_field: int = stored_as("old_field")

`tests/release/stored_names.txt` lists the stored names, and a test fails if one changes.
"""

import json
from collections.abc import Iterator
from dataclasses import MISSING, Field, dataclass, field, fields
from hashlib import sha1
from typing import Any, ClassVar, dataclass_transform

import numpy as np
from pydantic import BaseModel

from utils.arrays import Array, Arrays

Description = dict[str, Any]  # A JSON object.


def stored_as(name: str, *, default: Any = MISSING) -> Any:
    """Declare a field of a `Frozen` class that is stored under `name`, whatever Python calls it."""
    return field(default=default, metadata={"stored_as": name})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(stored_as,))
class Frozen:
    """The base of frozen dataclasses that can be stored. They compare and hash by identity.

    A field holds a number, a string, an array, another frozen value, or a list or dict of them.
    It may also hold one pydantic model, whose class must then be the field's annotation.

    Attributes:
        registry: Every subclass that has been imported, by its stored name.
        stored_name: The name under which this class is stored.
    """

    registry: ClassVar[dict[str, type["Frozen"]]] = {}
    stored_name: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls, stored_as: str = "") -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)
        cls.stored_name = stored_as or cls.__name__
        if Frozen.registry.get(cls.stored_name, cls).__module__ != cls.__module__:
            raise TypeError(f"another frozen class is already named {cls.stored_name}")
        Frozen.registry[cls.stored_name] = cls

    @classmethod
    def stored_fields(cls) -> dict[str, Field[Any]]:
        """Return the dataclass fields by their stored names."""
        return {entry.metadata.get("stored_as", entry.name): entry for entry in fields(cls)}


def described(root: Frozen) -> tuple[Description, Arrays]:
    """Turn a frozen value into JSON and arrays, from which `restored` builds it again.

    Each array and each frozen part is stored once, under the digest of its content. In the JSON,
    `values` maps a digest to a part's class and fields, `arrays` lists the arrays' digests, and
    `root` refers to the outermost part. The arrays are returned by digest too.
    """
    values = Description()
    arrays = Arrays()
    references: dict[Frozen, Description] = {}

    def encode(value: Any) -> Any:
        """Return the JSON of a value. Each object in it has one key, which names its kind."""
        if isinstance(value, np.ndarray):
            key = array_digest(value)
            arrays[key] = value
            return {"array": key}
        if isinstance(value, Frozen):
            if value not in references:
                content = {
                    name: encode(getattr(value, entry.name))
                    for name, entry in value.stored_fields().items()
                }
                stored = {"class": value.stored_name, "fields": content}
                key = _digest(json.dumps(stored).encode())
                values[key] = stored
                references[value] = {"value": key}
            return references[value]
        if isinstance(value, BaseModel):
            return {"model": value.model_dump(mode="json", by_alias=True, exclude_defaults=True)}
        if isinstance(value, dict):
            return {"dict": {name: encode(item) for name, item in value.items()}}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    return {"root": encode(root), "values": values, "arrays": list(arrays)}, arrays


def restored(description: Description, arrays: Arrays, shared: dict[str, Frozen]) -> Any:
    """Build the value that `described` stored. Its classes must have been imported.

    `shared` caches the frozen parts by digest, so values restored with one dict share equal parts.
    """

    def decode(stored: Any, annotation: Any = None) -> Any:
        """Rebuild one value. `annotation` is its field's type, which a pydantic model needs."""
        if isinstance(stored, list):
            return [decode(item) for item in stored]
        if not isinstance(stored, dict):
            return stored
        ((kind, content),) = stored.items()
        if kind == "array":
            return arrays[content]
        if kind == "model":
            return annotation.model_validate(content)
        if kind == "dict":
            return {name: decode(item) for name, item in content.items()}
        if content not in shared:
            part = description["values"][content]
            cls = Frozen.registry[part["class"]]
            declared = cls.stored_fields()
            arguments = {
                declared[name].name: decode(item, declared[name].type)
                for name, item in part["fields"].items()
            }
            shared[content] = cls(**arguments)
        return shared[content]

    return decode(description["root"])


def parts(value: object) -> Iterator[Frozen]:
    """Yield the frozen values inside a value or a list, itself included. Dicts are skipped."""
    if isinstance(value, Frozen):
        yield value
        value = [getattr(value, entry.name) for entry in fields(value)]
    if isinstance(value, list):
        for item in value:
            yield from parts(item)


def array_digest(array: Array) -> str:
    """Return a digest of an array of numbers, by which equal arrays are stored once."""
    return _digest(f"{array.dtype}{array.shape}".encode() + array.tobytes())


def _digest(content: bytes) -> str:
    return sha1(content, usedforsecurity=False).hexdigest()
