"""Rows need no settings beyond those of any framing."""

from input_pipeline.framings.spec import FramingSpec

SPEC = FramingSpec
