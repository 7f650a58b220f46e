"""The record of a search: `leaderboard.json`, and the same scores for TensorBoard."""

from trainer.fitting.outcome import defined
from trainer.fitting.search.ensemble import Ensemble
from trainer.fitting.search.trials import Trials
from trainer.job.folder import JobFolder
from trainer.job.summaries import Summaries
from utils.formats import write_stamped


def write_leaderboard(
    job: JobFolder, trials: Trials, ensemble: Ensemble, metric: str, score: float
) -> None:
    """The constant is among the candidates only if it is in the ensemble."""
    candidates = [
        {
            "trial": trial.number,
            "name": trial.title,
            "score": defined(trial.score),
            "seconds": trial.seconds,
            "weight": ensemble.weights.get(trial.number, 0.0),
            "settings": trial.hyperparameters.settings | trial.settings,
            "error": trial.error,
        }
        for trial in [trials.constant] * (0 in ensemble.weights) + trials.all
    ]
    board = {"metric": metric, "ensemble": score, "constant": defined(trials.constant.score)}
    write_stamped(job.file("leaderboard.json"), board | {"candidates": candidates})
    summaries = Summaries(job.logs)
    for trial in trials.all:
        if trial.score is not None:
            summaries.add(trial.number, {f"trial/{metric}": trial.score})
    summaries.write()
