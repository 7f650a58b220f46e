"""The flag that is shared by all ways of making examples from time series."""

from utils.options import Options, option


class SeriesOptions(Options):
    """Time series"""

    horizon: int = option(
        0, "How far ahead to predict: so many steps of time, or rows after an example's last.", ge=0
    )
