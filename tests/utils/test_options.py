from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BeforeValidator

from utils.errors import InputError
from utils.options import ByteCount, Options, Text, Texts, one_of, option


class Settings(Options):
    steps: int = option(5, "Steps.", ge=1)
    rate: float = option(0.1, "A rate.")
    fast: bool = option(False, "A switch.")
    label: Text | None = option(None, "A label.")
    paths: Texts = option((), "Paths.")
    size: ByteCount = option(1, "A size.")
    solver: Annotated[str, BeforeValidator(one_of(["adam", "adagradDA"]))] = option("adam", "How.")


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("steps", "128.0", 128),
        ("steps", "None", 5),
        ("fast", "TRUE", True),
        ("label", 1, "1"),
        ("paths", Path("a.csv"), ("a.csv",)),
        ("paths", ["None"], ()),
        ("size", "2GB", 2 * 10**9),
        ("size", "1.5 KiB", 1536),
        ("size", "512Mi", 2**29),
        ("solver", "ADAGRADDA", "adagradDA"),
    ],
)
def test_spellings(name, given, value):
    assert getattr(Settings.parse({name: given}), name) == value


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"step": 1}, "no option 'step'. Did you mean 'steps'"),
        ({"steps": 0}, "--steps cannot be 0. It must be greater than or equal to 1."),
        ({"steps": "1.5"}, "--steps cannot be '1.5'"),
        ({"rate": "nan"}, "--rate cannot be 'nan'"),
        ({"size": "lots"}, "--size cannot be 'lots'"),
        ({"size": "100,000"}, "--size cannot be '100,000'"),
        ({"solver": "adan"}, "Did you mean 'adam'"),
        ({"solver": "x"}, "Choose from 'adam', 'adagradDA'"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(given)
