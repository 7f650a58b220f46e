"""The `config.json` of a Chronos-2 model. The fields have the names of that file's keys."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from utils.errors import InputError

EXAMPLE = "amazon/chronos-2"


class PatchConfig(BaseModel):
    """How the model reads and predicts a series, in patches of consecutive steps.

    As the published model does, it must scale values by the inverse hyperbolic sine (`use_arcsinh`)
    and put a separator between the past and the steps ahead (`use_reg_token`).
    """

    context_length: PositiveInt
    input_patch_size: PositiveInt
    input_patch_stride: PositiveInt
    output_patch_size: PositiveInt
    quantiles: list[float] = Field(min_length=1)
    # The model is given each step's distance from the first step ahead, divided by this number.
    # None means the `context_length`.
    time_encoding_scale: PositiveInt | None = None
    use_arcsinh: Literal[True]
    use_reg_token: Literal[True]

    @model_validator(mode="after")
    def _has_one_patch_size(self) -> Self:
        if not self.input_patch_size == self.input_patch_stride == self.output_patch_size:
            raise ValueError("the patches' sizes and their stride should be equal")
        return self


class ChronosConfig(BaseModel):
    """The sizes of the network.

    `d_model` is the width of a token, `d_ff` that of a hidden layer, and `d_kv` that of an
    attention head. `rope_theta` is the base of the frequencies of the rotary position embedding.
    """

    chronos_config: PatchConfig
    d_model: PositiveInt
    d_ff: PositiveInt
    d_kv: PositiveInt = Field(multiple_of=2)  # Rotary positions turn pairs of entries.
    num_heads: PositiveInt
    num_layers: PositiveInt
    feed_forward_proj: Literal["relu"] = "relu"
    layer_norm_epsilon: PositiveFloat = 1e-6
    rope_theta: PositiveFloat = 10_000


def read_config(path: str, source: str) -> ChronosConfig:
    """Read the file, and refuse another architecture. Messages call the model `source`."""
    try:
        content = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise damaged(source, path, error) from error
    architectures = content.get("architectures") if isinstance(content, dict) else None
    if architectures != ["Chronos2Model"]:
        named = f"the architecture {architectures}" if architectures else "no architecture"
        raise other_architecture(source, f"its config.json names {named}")
    try:
        return ChronosConfig.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"]))
        raise other_architecture(source, f"{key} in its config.json: {fault['msg']}") from error


def other_architecture(source: str, reason: str) -> InputError:
    """Return the error for a model that is not built as Chronos-2 is."""
    return InputError(
        f"--pretrained {source} is not a Chronos-2 model ({reason}). Give {EXAMPLE}, or a model "
        "that was fine-tuned from it."
    )


def damaged(source: str, path: str, reason: object) -> InputError:
    """Return the error for a file of the model that cannot be read."""
    return InputError(
        f"--pretrained {source}: cannot read {path} ({reason}). Delete it, and download it again."
    )
