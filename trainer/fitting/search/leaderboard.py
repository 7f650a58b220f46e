"""The record of a search: what `leaderboard.json` holds, and the same scores for TensorBoard."""

from models.heads.evaluation import Report
from trainer.fitting.outcome import score_or_none
from trainer.fitting.search.ensemble import Ensemble
from trainer.fitting.search.trials import Trials
from trainer.job.summaries import Summaries


def leaderboard(trials: Trials, ensemble: Ensemble, metric: str) -> Report:
    """Return every trial's score, its weight in the ensemble, and its settings.

    A trial is one candidate model with its results. Trial 0 is the constant model, which is listed
    among the candidates only if it is in the ensemble. The ensemble's score is None here, and is
    filled in after calibration.
    """
    listed = [trials.constant, *trials.all] if 0 in ensemble.weights else trials.all
    candidates = [
        {
            "trial": trial.number,
            "name": trial.title,
            "score": score_or_none(trial.score),
            "seconds": trial.seconds,
            "weight": ensemble.weights.get(trial.number, 0.0),
            "settings": trial.hyperparameters.settings | trial.settings,
            "error": trial.error,
        }
        for trial in listed
    ]
    constant = score_or_none(trials.constant.score)
    return {"metric": metric, "ensemble": None, "constant": constant, "candidates": candidates}


def log_scores(folder: str, trials: Trials, metric: str) -> None:
    """Write each trial's score for TensorBoard, with the trial's number as the step."""
    summaries = Summaries(folder)
    for trial in trials.all:
        if trial.score is not None:
            summaries.add(trial.number, {f"trial/{metric}": trial.score})
    summaries.write()
