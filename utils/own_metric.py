"""The names by which stored pickles may refer to what is in `utils.custom_metric`."""

from utils.custom_metric import CustomMetric, unpickled_metric

OwnMetric = CustomMetric
_unpickled = unpickled_metric
