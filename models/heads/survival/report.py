"""What the reports show of a survival model: its curves beside what happened, by risk group."""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.heads.report_section import ReportSection
from models.heads.survival.life_table import kaplan_meier
from utils import charts
from utils.arrays import Array
from utils.metrics import Scored

_RISK_GROUPS = ("Lowest risk", "Lower risk", "Higher risk", "Highest risk")  # Quarters of the rows.


class SurvivalSection(ReportSection):
    """The reports' section for durations with events."""

    segment_metric = "brier"

    def charts(self, scored: Scored) -> list[charts.Chart]:
        times, predicted, observed = np.r_[0, scored.times], [], []
        groups = _risk_groups(scored)
        for group in groups.values():
            predicted.append((times, np.r_[1, _predicted_survival(group)]))
            observed.append((times, np.r_[1, _observed_survival(group)]))
        caption = (
            "The rows are cut into four equal groups by their risk. Solid lines are the model's "
            "mean curves, and dashed ones are what happened, by Kaplan-Meier. A good model's solid "
            "lines lie far apart, each close to its dashed one."
        )
        axes = "duration", "share without the event"
        risks = scored.row_facts["risk"]
        spread = (
            "A higher risk means an earlier event. The wider the risks spread, the more the model "
            "tells rows apart."
        )
        title = "Survival by risk group"
        return [
            charts.lines(title, caption, *axes, predicted, dashed=observed, legend=list(groups)),
            charts.histogram("Risks", spread, "risk", risks),
        ]

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        """Return the charts, and each risk group's predicted and observed survival, by time."""
        groups = [
            {
                "name": name,
                "predicted": dict(zip(scored.times, _predicted_survival(group), strict=True)),
                "observed": dict(zip(scored.times, _observed_survival(group), strict=True)),
            }
            for name, group in _risk_groups(scored).items()
        ]
        return {"charts": self.charts(scored), "groups": groups}


def _risk_groups(scored: Scored) -> dict[str, Scored]:
    """Cut the rows into equal groups by their risk. Of very few rows, some groups are absent."""
    order = np.argsort(scored.row_facts["risk"], kind="stable")
    groups = zip(_RISK_GROUPS, np.array_split(order, len(_RISK_GROUPS)), strict=True)
    return {name: scored.take(rows) for name, rows in groups if len(rows)}


def _predicted_survival(scored: Scored) -> Array:
    return np.average(scored.estimates, axis=0, weights=scored.weights)


def _observed_survival(scored: Scored) -> Array:
    """Return the rows' Kaplan-Meier curve, with NaN from where none of them was observed."""
    times = np.array(scored.times)
    survival = kaplan_meier(scored.labels, scored.weights).at(times)
    return np.where((times <= scored.labels[:, 0].max()) | (survival == 0), survival, np.nan)
