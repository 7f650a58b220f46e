"""The flags that say which requests a command makes of a table."""

from utils.options import Options, option


# The docstring of a group of flags is its heading in --help.
class OriginOptions(Options):
    """Origins"""

    origins: int | None = option(
        None,
        "Backtest each series from so many points of its history, a horizon apart. Default: 1.",
        ge=1,
    )
