"""The flags that say which requests, or batches of a model's inputs, a command makes of a table.

A backtest predicts steps of a series that are already known. Its origin is the last step it sees.
"""

from utils.options import Options, option


# The docstring of a group of flags is its heading in --help.
class OriginOptions(Options):
    """Origins"""

    origins: int | None = option(
        None,
        "Backtest each series from so many points of its history, a horizon apart. Default: 1.",
        ge=1,
    )
