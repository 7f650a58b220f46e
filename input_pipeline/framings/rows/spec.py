"""The stored settings of the framing in which each row of a table is one example.

A *framing* is a way to make examples of a table's rows. The registry of framings looks up `SPEC`
here. Plain rows need no settings beyond those of the base class.
"""

from input_pipeline.framings.spec import FramingSpec

SPEC = FramingSpec
