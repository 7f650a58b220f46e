"""The flags of `tabkiln prepare`, which copies data files with their rows filtered by label.

`--long_tail` also drops rows to make the classes imbalanced. With `exp`, the classes' sizes fall
geometrically from the commonest to the rarest. With `step`, each class in the rarer half is cut to
`--imbalance_ratio` times the size of the commonest.
"""

from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from input_pipeline.options import LabelOptions, ReadOptions
from utils.options import Options, Text, one_of, option


# The docstring of a group of flags is its heading in --help.
class CopyOptions(Options):
    """Preparing"""

    target_var: Text | None = option(None, "The column of labels. Required.")
    output: Text | None = option(None, "A new or empty folder for the copies. Required.")
    long_tail: Annotated[str, BeforeValidator(one_of(["exp", "step"]))] | None = option(
        None, "Make the classes imbalanced: exp falls evenly, and step cuts the rarer half."
    )
    imbalance_ratio: float | None = option(
        None, "The rarest class's rows over the commonest's, such as 0.01.", gt=0, le=1
    )
    seed: int = option(0, "Decides which rows --long_tail keeps.", ge=0)


class PrepareOptions(CopyOptions, LabelOptions, ReadOptions):
    """All the flags of `tabkiln prepare`."""

    @model_validator(mode="after")
    def _check_required_flags(self) -> Self:
        for flag in ("target_var", "output"):
            if not getattr(self, flag):
                raise ValueError(f"--{flag} is required.")
        if bool(self.long_tail) != bool(self.imbalance_ratio):
            raise ValueError("Give --long_tail and --imbalance_ratio together.")
        return self
