"""Opening a job's training, validation and test tables."""

from dataclasses import replace

from input_pipeline.dataset.dataset import Tables
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.paths import identity
from input_pipeline.reading.table import Data as Source
from input_pipeline.reading.table import Table
from trainer.job import job_files
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from trainer.loading.held_out import Overlaps, paths_in
from utils.errors import InputError


def open_tables(
    options: TrainOptions, source: Source, eval_source: Source | None, overlaps: Overlaps
) -> Tables:
    """Open the training table from `source`, and any validation and test tables.

    `overlaps` says which files a table must leave out, because another table has them too. Files
    that earlier runs of the job wrote are also left out.
    """
    written = _written_by_job(options)
    paths = [*paths_in(source), *paths_in(eval_source), *options.test_csv_path]
    for path in paths + options.related_paths:
        if written and identity(path) in map(identity, written):
            raise InputError(
                f"{path} is a file that the job in {options.job_dir} writes anew. Choose "
                "another --job-dir, or name a copy of it."
            )

    def open_table(source: Source, flag: str, expected: Expected) -> Table:
        """Open the table of the path flag `flag`, from which the `expected` columns are wanted."""
        return Table(source, options, expected, without=overlaps.left_out[flag] + written)

    table = open_table(source, "train_csv_path", Expected.from_options(options))
    table.require_same_columns()
    # So far, only the columns that flags name were expected, such as the target. Any other may be
    # a feature. The validation and test tables are expected to have all the training columns.
    # With `--union_columns` they may lack any feature, even one that `--data_type` names.
    not_features = table.expected.required if options.union_columns else table.expected.names
    features = [name for name in table.names if name not in not_features]
    like_training = replace(
        table.expected, names=table.names, headerless=table.headerless, features=features
    )
    validation = test = None
    if eval_source is not None and not overlaps.validates_on_training_rows:
        validation = open_table(eval_source, "eval_csv_path", like_training)
    if options.test_csv_path:
        test = open_table(options.test_csv_path, "test_csv_path", like_training)
    return Tables(table, validation, test)


def _written_by_job(options: TrainOptions) -> list[str]:
    """Return the files of earlier runs, which matter if the job folder lies among the data."""
    folder = JobFolder(options)
    return job_files.files_of_job(folder.path, folder.exports) if folder.path else []
