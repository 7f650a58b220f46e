"""What a job keeps of its validation rows: in the export, and in the job folder.

The *export* is the trained model on disk. An `Outcome` has the calibrated model, the validation
rows (`held_out`), and the model's outputs for them (`answers`). Those are *out of fold*: each comes
from a model that did not learn its row.
"""

from input_pipeline.requests.request import with_front
from trainer.export.export import Export
from trainer.export.summary import Importance, TrainingSummary
from trainer.fitting.column_worth import importance_of_network
from trainer.fitting.outcome import Outcome
from trainer.job.folder import JobFolder
from trainer.loading.data import Data
from trainer.scoring.drift import summarise_predictions
from trainer.scoring.importance import importance, max_examples, sample_from_rows
from trainer.scoring.writers import write_tables
from utils.formats import read_stamped

_IMPORTANCE_ROUNDS = 8  # Bounds the work of measuring importance without labels.
_MOST_ANSWERS = 20_000_000  # Bounds the cells of the out-of-fold file.


def write_summary(
    folder: JobFolder,
    data: Data,
    outcome: Outcome,
    export: Export,
    search_importance: dict[str, Importance] | None,
) -> TrainingSummary:
    """Summarise the training for the export: its predictions, importance and leaderboard.

    Importance is the accuracy that is lost without a column, or else how far the answers move.
    For a search, the former was measured before training, and is `search_importance`.

    `learned_rows` is a Bloom filter, by which the export can tell that a table is one that it was
    trained on. The summary is also written to the job folder, from which a damaged export is
    restored.
    """
    options = data.options
    by_prefix = search_importance if options.searches else importance_of_network(outcome)
    if by_prefix is None:
        examples = sample_from_rows(export.schema, data.plan.rows, max_examples(export.schema))
        by_prefix = importance(export, examples, _IMPORTANCE_ROUNDS * data.report_effort)
    summary = TrainingSummary(
        predictions=summarise_predictions(export.head, outcome.answers, outcome.scored),
        importance=by_prefix,
        leaderboard=read_stamped(folder.file("leaderboard.json")) if options.searches else None,
        time_column=options.time_column,
        group_column=options.group_column,
        learned_rows=data.learned_rows,
        has_learned_others=bool(data.warm_start and data.warm_start.has_other_rows),
        model_flags=options.model_dump(mode="json", include=options.inheritable_flags),
    )
    summary.write(folder.summary)
    return summary


def write_out_of_fold(folder: JobFolder, outcome: Outcome) -> None:
    """Write the validation rows' predictions to the job folder.

    The file has the columns that identify each row, then those that `tabkiln predict` writes. If
    that makes too many cells, as with very many classes, only each target's `prediction` is kept.
    """
    head, rows = outcome.model.head, outcome.held_out
    columns = head.outputs.prediction_columns(outcome.answers)
    if outcome.model.schema.query_names and rows.groups is not None:
        columns |= head.outputs.columns_within_queries(columns["prediction"], rows.groups)
    if len(rows) * len(columns) > _MOST_ANSWERS:
        columns = {name: cells for name, cells in columns.items() if name.endswith("prediction")}
    write_tables(
        [with_front(head.outputs.row_keys(rows), columns)],
        folder.out_of_fold,
        escape_formulas=False,
    )


def write_backtests(folder: JobFolder, outcome: Outcome) -> None:
    """Write `backtests.csv`, with each validation forecast beside the actual amount.

    A backtest forecasts a series' later steps from its earlier ones. For a task that validates in
    another way, nothing is written.
    """
    table = outcome.model.head.outputs.backtests(outcome.held_out, outcome.answers)
    if table is not None:
        # A cell that a spreadsheet would run as a formula gets a leading apostrophe. The notice
        # that counts such cells ends with this advice.
        advice = "They are in backtests.csv. out_of_fold_rows.parquet has them as they were."
        write_tables([table], folder.backtests, escape_formulas=True, advice=advice)
