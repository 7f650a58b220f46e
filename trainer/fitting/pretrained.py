"""Scoring the model of `--pretrained` on a job's backtests, and weighing it with the trained one.

A *backtest* predicts steps whose targets are known, from an earlier step called its *origin*. Each
validation row is one step of one backtest. The pretrained model learns nothing, but it is slow, so
it may run from only some of the origins. It runs before the search, which then knows this machine's
speed, and leaves enough time for the larger export.

An *instance* is the input for one origin, with a row for each past step and each step ahead. A
*known column* has values for the steps ahead too. *Answers* are a model's means and quantiles. The
export has two *forms*, ONNX and TensorFlow's SavedModel.
"""

import math
from dataclasses import replace

import numpy as np

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from models.backends.onnx.size import onnx_bytes
from models.heads.evaluation import Report
from models.heads.forecasting.evaluation import backtest_of
from models.nodes.pretrained import PretrainedMember, origins_per_batch
from trainer.fitting.outcome import Outcome, report_of, score_or_none
from trainer.loading.data import Data
from utils.arrays import Array, Arrays, take_arrays
from utils.log import logger, notice
from utils.metrics import HIGHER_IS_BETTER
from utils.resources import usable_cores
from utils.stopwatch import Stopwatch

# The backtests' share of the time that is left, once the `finishing_seconds` are set aside.
_SHARE_OF_TIME = 0.3
_ENOUGH_ORIGINS = 2000  # To choose one weight. Only `--backtests` asks for more.
_WEIGHTS = np.arange(21) / 20  # Those that are tried.
# The weight moves from the best one towards a half, as long as that worsens the score by at most
# this share, and keeps half of the gain. Equal weights tend to last better than fitted ones.
_TOLERANCE = 0.005

# The first number is the seconds for each byte of weights that saving a model, and writing and
# checking both forms of its export, take on a usual machine. The second defines that machine: the
# seconds that one core needs to run the model, for each byte and each row of an instance. A slower
# machine is allowed more time, by at most the third number as a factor.
_EXPORT_SECONDS_PER_BYTE, _USUAL_SECONDS_PER_BYTE_AND_ROW, _MOST_SLOWNESS = 5e-8, 5e-13, 3
# The export is then run on about so many rows of instances: by its check and for the columns'
# importance, and by the report if there are known columns whose effects it can draw.
_ROWS_RUN_AGAIN, _ROWS_FOR_EFFECTS = 40_000, 30_000
_INSTANCES_PER_MONOTONE_COLUMN = 260  # In the checks of both forms.
# Those runs and the test have longer histories than the backtests, and use the cores less well.
_LATER_SLOWDOWN = 1.5


class PretrainedCandidate:
    """A job's pretrained model. Making one runs it on as many validation `rows` as time allows.

    Attributes:
        finishing_seconds: The time that the model is expected to add to the job after the search.
    """

    def __init__(self, data: Data, rows: Rows, clock: Stopwatch) -> None:
        assert data.pretrained
        self._data = data
        self._member = PretrainedMember.of(data.pretrained, data.schema)
        origins, ordered = backtest_of(rows).origins, _ordered_origins(rows, data.options.seed)
        wanted = ordered if data.options.backtests else ordered[:_ENOUGH_ORIGINS]
        limit = (data.options.searches and data.options.time_limit) or math.inf
        # A round gives each core one batch of origins. At least one round runs, whatever the limit.
        round_size = usable_cores() * origins_per_batch(data.schema)
        began, positions, quantiles = clock.elapsed, [], []
        for first in range(0, len(wanted), round_size):
            positions.append(np.flatnonzero(np.isin(origins, wanted[first : first + round_size])))
            quantiles.append(self._member.quantiles_of(rows.values.take(positions[-1])))
            self._origin_count = min(first + round_size, len(wanted))
            self._seconds = clock.elapsed - began
            self.finishing_seconds = self._finishing_seconds(self._seconds / self._origin_count)
            if self._seconds >= _SHARE_OF_TIME * (limit - began - self.finishing_seconds):
                break
        # The positions of the validation rows that the model answered, and its quantiles for each.
        self._positions = np.sort(np.concatenate(positions))
        self._quantiles = np.concatenate(quantiles)[np.argsort(np.concatenate(positions))]
        self._is_cut_short = self._origin_count < len(wanted)
        logger.info(
            f"{data.options.pretrained} ran from {self._origin_count:,} of the backtests' "
            f"{len(ordered):,} origins in {self._seconds:.1f} s, and its export is allowed "
            f"{self.finishing_seconds:.0f} s"
        )

    def joined(self, outcome: Outcome, leaderboard: Report | None) -> tuple[Outcome, Report | None]:
        """Weigh the pretrained model with the trained one, and add it to a search's leaderboard.

        If it gets any weight, the outcome keeps only the validation rows that both have answered.
        """
        head, metric, name = outcome.model.head, outcome.metric, self._data.options.pretrained
        rows = outcome.held_out.take(self._positions)
        inputs = Inputs(ARRAYS, rows.values.newest())
        trained_answers = take_arrays(outcome.answers, self._positions)

        def answers_at(weight: float) -> Arrays:
            member = replace(self._member, weight=weight)
            return member.blended(head, inputs, trained_answers, self._quantiles)

        scores = [head.measure(metric, head.scored_rows(rows, answers_at(x))) for x in _WEIGHTS]
        weight = chosen_weight(np.array(scores) * (-1 if metric in HIGHER_IS_BETTER else 1))
        logger.info(
            f"{name}: {metric} {scores[-1]:.6g}, against the trained model's {scores[0]:.6g} on "
            f"the same backtests. Its weight is {weight:g}"
        )
        if leaderboard:
            leaderboard = self._listed(leaderboard, scores[-1], weight)
            outcome = replace(
                outcome, facts=outcome.facts | {"trials": outcome.facts["trials"] + 1}
            )
        if not weight:
            notice(f"{name} did not improve the backtests, so the export does not hold it.")
            return outcome, leaderboard
        if self._is_cut_short:
            notice(
                f"--time_limit let {name} run from {self._origin_count:,} of the backtests' "
                "origins, so the validation scores and backtests.csv have only those."
            )
        answers = answers_at(weight)
        scored = head.scored_rows(rows, answers)
        outcome = replace(
            outcome,
            model=replace(outcome.model, pretrained=replace(self._member, weight=weight)),
            held_out=rows,
            answers=answers,
            scored=scored,
            validation=report_of(head, scored, metric=metric),
        )
        return outcome, leaderboard

    def _listed(self, leaderboard: Report, score: float, weight: float) -> Report:
        """Add the pretrained model to the leaderboard, whose weights then still add up to 1."""
        others = [x | {"weight": x["weight"] * (1 - weight)} for x in leaderboard["candidates"]]
        candidate = {
            "trial": 1 + max(other["trial"] for other in others),
            "name": f"pretrained {self._data.options.pretrained}",
            "score": score_or_none(score),
            "seconds": self._seconds,
            "weight": weight,
            "settings": {"origins": self._origin_count, "covariates": self._member.covariates},
            "error": None,
        }
        return leaderboard | {"candidates": [*others, candidate]}

    def _finishing_seconds(self, seconds_per_origin: float) -> float:
        """Estimate what the model adds to the test, the export and the report, from its speed."""
        data, size = self._data, onnx_bytes(self._member)
        framing, columns = data.schema.framing, 1 + len(self._member.covariates)
        usual = _USUAL_SECONDS_PER_BYTE_AND_ROW * size * framing.example_rows * columns
        slowness = np.clip(seconds_per_origin * usable_cores() / usual, 1, _MOST_SLOWNESS)
        # The graph computes the known columns' effects a second time, for this model.
        exporting = slowness * _EXPORT_SECONDS_PER_BYTE * size + framing.export_seconds
        rows = _ROWS_RUN_AGAIN
        # A column is choosable if a user could set its value, as those of known columns are.
        if any(framing.is_choosable(column.name) for column in data.schema.features()):
            rows += _ROWS_FOR_EFFECTS
        instances = rows / framing.example_rows
        instances += _INSTANCES_PER_MONOTONE_COLUMN * len(data.target.directions)
        instances += sum(len(np.unique(backtest_of(test).origins)) for test in data.test)
        return float(exporting + instances * seconds_per_origin * _LATER_SLOWDOWN)


def chosen_weight(losses: Array) -> float:
    """Choose the pretrained model's weight, given the blend's loss at each of `_WEIGHTS`.

    It is 0 unless some blend beats the trained model alone.
    """
    least = losses.min()
    if not least < losses[0]:  # That covers an undefined loss too.
        return 0.0
    slack = min(_TOLERANCE * abs(least), (losses[0] - least) / 2)
    good_enough = _WEIGHTS[losses <= least + slack]
    return float(good_enough[np.abs(good_enough - 0.5).argmin()])


def _ordered_origins(rows: Rows, seed: int) -> Array:
    """Return the rows' distinct origins, in an order that is fair to stop at any point.

    Origins at one distance from their series' ends stay together, so that their predictions can be
    added up. The newest come first, and the other distances follow at random.
    """
    backtest, random = backtest_of(rows), np.random.default_rng(seed)
    origins = random.permutation(np.unique(backtest.origins))
    distances = backtest.panel.ends[backtest.panel.series[origins]] - origins
    distinct, groups = np.unique(distances, return_inverse=True)
    # Each distance's place in the order. The shortest gets -1, and so comes first.
    turns = np.r_[-1, random.permutation(len(distinct) - 1)]
    return origins[np.argsort(turns[groups], kind="stable")]
