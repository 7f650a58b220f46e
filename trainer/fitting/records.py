"""What a job keeps of its validation rows: in the export, and in the job folder."""

from input_pipeline.requests.request import with_front
from trainer.export.export import Export
from trainer.export.summary import TrainingSummary
from trainer.fitting.outcome import Outcome
from trainer.job.folder import JobFolder
from trainer.loading.data import Data
from trainer.scoring.drift import summarise_predictions
from trainer.scoring.importance import importance, max_examples, sample_from_rows
from trainer.scoring.writers import write_tables
from utils.formats import read_stamped

_SECONDS_FOR_IMPORTANCE = 0.6
_MOST_ANSWERS = 20_000_000


def summarised(folder: JobFolder, data: Data, outcome: Outcome, export: Export) -> TrainingSummary:
    """The job folder keeps a copy, from which a damaged export is written again."""
    options = data.options
    examples = sample_from_rows(export.schema, data.plan.rows, max_examples(export.schema))
    summary = TrainingSummary(
        predictions=summarise_predictions(export.head, outcome.answers, outcome.scored),
        importance=importance(export, examples, _SECONDS_FOR_IMPORTANCE),
        leaderboard=read_stamped(folder.file("leaderboard.json")) if options.searches else None,
        time_column=options.time_column,
        group_column=options.group_column,
        learned_rows=data.learned_rows,
    )
    summary.write(folder.summary)
    return summary


def write_out_of_fold(folder: JobFolder, outcome: Outcome) -> None:
    """The columns of `predict`, after those that say which row each answers.

    Of very many classes and rows, only the `prediction` is kept.
    """
    head, rows = outcome.model.head, outcome.held_out
    columns = head.outputs.prediction_columns(outcome.answers)
    if len(rows) * len(columns) > _MOST_ANSWERS:
        columns = {x: own for x, own in columns.items() if x.endswith("prediction")}
    write_tables(
        [with_front(head.outputs.row_keys(rows), columns)],
        folder.out_of_fold,
        escape_formulas=False,
    )
