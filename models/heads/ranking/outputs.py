"""The output of a ranking's export: a score for each row, by which a query's rows are sorted."""

from models.heads.outputs import ExportOutputs
from models.heads.ranking.queries import ranks_within
from utils.arrays import Array, Arrays


class RankingOutputs(ExportOutputs):
    """A score on about the scale of the relevance, whose standard deviation is `scale`."""

    names = ("predictions",)

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def prediction_columns(self, answers: Arrays) -> Arrays:
        return {"prediction": answers["predictions"]}

    def columns_within_queries(self, predictions: Array, queries: Array) -> Arrays:
        return {"rank": ranks_within(queries, predictions)}
