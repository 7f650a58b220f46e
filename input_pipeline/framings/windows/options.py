"""The flag `--window`, which makes each example from several consecutive rows of a series."""

from utils.options import Options, option


class WindowOptions(Options):
    """Windows"""

    window: int | None = option(None, "Make each example the last this many rows.", ge=1)
