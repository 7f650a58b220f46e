"""The outputs of a regression's export: the prediction, its interval, and any quantiles."""

from models.heads.outputs import ExportOutputs
from utils.arrays import Array, Arrays


class AmountOutputs(ExportOutputs):
    """A prediction between `lower` and `upper`, and a column of `quantiles` for each level.

    Args:
        levels: The levels of the quantiles, such as 0.1 and 0.9. There may be none.
        scale: How much predictions typically vary, by which tolerances are scaled.
    """

    def __init__(self, levels: list[float], scale: float) -> None:
        self.names = ("predictions", "lower", "upper")
        if levels:
            self.names += ("quantiles",)
        self.width = 1 + len(levels)  # Roughly the numbers per row. It only sizes batches.
        self.scale = scale
        self._levels = levels

    def quantiles_by_level(self, answers: Arrays) -> dict[float, Array]:
        """Split the answers' `quantiles` into a column for each level."""
        return {level: answers["quantiles"][:, i] for i, level in enumerate(self._levels)}

    def prediction_columns(self, answers: Arrays) -> Arrays:
        columns = {"prediction": answers["predictions"]}
        columns |= {"lower": answers["lower"], "upper": answers["upper"]}
        for level, quantiles in self.quantiles_by_level(answers).items():
            columns[f"quantile_{level}"] = quantiles
        return columns
