"""The flag of windows."""

from utils.options import Options, option


class WindowOptions(Options):
    """Windows"""

    window: int | None = option(None, "Make each example the last this many rows.", ge=1)
