"""The record of a search: `leaderboard.json`, and the same scores for TensorBoard."""

from trainer.fitting.search.trials import Trial
from trainer.job.folder import JobFolder
from trainer.job.summaries import Summaries
from utils.formats import write_stamped


def write_leaderboard(
    job: JobFolder, trials: list[Trial], weights: dict[int, float], metric: str, ensemble: float
) -> None:
    candidates = [
        {
            "trial": trial.number,
            "name": trial.title,
            "score": trial.score,
            "seconds": trial.seconds,
            "weight": weights.get(trial.number, 0.0),
            "settings": trial.hyperparameters.settings | trial.settings,
            "error": trial.error,
        }
        for trial in trials
    ]
    board = {"metric": metric, "ensemble": ensemble, "candidates": candidates}
    write_stamped(job.file("leaderboard.json"), board)
    summaries = Summaries(job.logs)
    for trial in trials:
        if trial.score is not None:
            summaries.add(trial.number, {f"trial/{metric}": trial.score})
    summaries.write()
