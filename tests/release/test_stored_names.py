"""The names under which classes and fields are stored never change, whatever Python calls them."""

from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from input_pipeline.framings.registry import FRAMINGS, spec_class
from input_pipeline.schema import Schema
from models.model import import_stored_classes
from trainer.export.summary import TrainingSummary
from utils.frozen import Frozen, described, restored, stored_as

LISTED = Path(__file__).with_name("stored_names.txt")


def model_keys(annotation, path, inside=()):
    """Yield the path of each JSON key of the pydantic models in a type annotation."""
    for argument in get_args(annotation):
        yield from model_keys(argument, path, inside)
    if (
        isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
        and annotation not in inside
    ):
        for name, field in annotation.model_fields.items():
            key = f"{path}.{field.serialization_alias or name}"
            yield key
            yield from model_keys(field.annotation, key, (*inside, annotation))


def stored_names():
    """Return each stored class, field and key, as `Class`, `Class.field` or `file.key.key`."""
    import_stored_classes()
    names = {*model_keys(Schema, "schema"), *model_keys(TrainingSummary, "training")}
    for framing in FRAMINGS:
        names.update(model_keys(spec_class(framing), f"framing({framing})"))
    for name, cls in Frozen.registry.items():
        if cls.__module__.startswith(("input_pipeline.", "models.")):
            names.add(name)
            for key, field in cls.stored_fields().items():
                names.add(f"{name}.{key}")
                if field.type is not Schema:
                    names.update(model_keys(field.type, f"{name}.{key}"))
    return names


def test_no_stored_name_changes_or_disappears():
    lost = set(LISTED.read_text().split()) - stored_names()
    assert not lost, "Stored models need these. After a rename, declare the name with `stored_as`."


def test_every_stored_name_is_listed():
    unlisted = stored_names() - set(LISTED.read_text().split())
    assert not unlisted, f"Add these to {LISTED.name}."


class Before(Frozen, stored_as="OldName"):
    old_field: int


def test_a_renamed_class_and_field_load_what_the_old_names_stored():
    description, arrays = described(Before(3))

    class After(Frozen, stored_as="OldName"):
        new_field: int = stored_as("old_field")

    loaded = restored(description, arrays, {})
    assert isinstance(loaded, After) and loaded.new_field == 3
    assert described(loaded)[0] == description
