"""The steps that every job takes to fit its model: folds, training, calibration."""

from dataclasses import replace

from models.heads.evaluation import Report
from trainer.fitting.outcome import Outcome, calibrate, fold_data, with_totals
from trainer.job.run import Run
from trainer.loading.data import Data
from utils.formats import write_stamped


def fit_model(data: Data, run: Run) -> Outcome:
    """Train the job's candidates, and return the calibrated model with its validation scores.

    A job searches among many candidate models, trains the one network that `--name` gives, or fits
    anomaly detectors. The code for each takes seconds to import, so only what is needed is loaded.
    """
    if data.options.searches:
        with run.clock.stage("load the search"):
            from trainer.fitting.search.automl import train_candidates
    elif data.options.family.is_network:
        with run.clock.stage("load TensorFlow"):
            from trainer.fitting.named import train_candidates
    else:
        from trainer.fitting.detectors import train_candidates
    folds, pretrained = fold_data(data), None
    if data.pretrained and run.team.is_chief:
        with run.clock.stage("run the pretrained model"):
            from trainer.fitting.pretrained import PretrainedCandidate

            pretrained = PretrainedCandidate(data, folds.plan.validation, run.clock)
        data = replace(data, pretrained_seconds=pretrained.finishing_seconds)
    trained = train_candidates(data, folds, run)
    leaderboard = trained.leaderboard
    with run.clock.stage("evaluate"):
        outcome = calibrate(trained, data)
        if pretrained:
            outcome, leaderboard = pretrained.joined(outcome, leaderboard)
        outcome = with_totals(outcome)
    if leaderboard:
        leaderboard = _completed(leaderboard, outcome.validation[outcome.metric])
        write_stamped(run.folder.file("leaderboard.json"), leaderboard)
    return outcome


def _completed(leaderboard: Report, exported_score: float | None) -> Report:
    """Give a search's leaderboard the validation score of the calibrated model that is exported.

    The search scores its candidates before calibration, which would take too long for each. If one
    candidate is the whole ensemble, it is the model that was calibrated, and so it has that score.
    """
    candidates = [dict(candidate) for candidate in leaderboard["candidates"]]
    members = [candidate for candidate in candidates if candidate["weight"]]
    if len(members) == 1:
        members[0]["score"] = exported_score
    return leaderboard | {"ensemble": exported_score, "candidates": candidates}
