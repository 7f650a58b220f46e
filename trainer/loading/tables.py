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
    """Open each table without the `overlaps`, and without what the job has written in it."""
    written = _written_by_job(options)

    def opened(source: Source, flag: str, expected: Expected) -> Table:
        for path in paths_in(source) if written else ():
            if identity(path) in map(identity, written):
                raise InputError(
                    f"{path} is a file that the job in {options.job_dir} writes anew. Choose "
                    "another --job-dir, or name a copy of it."
                )
        return Table(source, options, expected, without=overlaps.left_out[flag] + written)

    table = opened(source, "train_csv_path", Expected.from_options(options))
    features = [name for name in table.names if name not in table.expected.names]
    alike = replace(
        table.expected, names=table.names, headerless=table.headerless, features=features
    )
    validation = test = None
    if eval_source is not None and not overlaps.validates_on_training_rows:
        validation = opened(eval_source, "eval_csv_path", alike)
    if options.test_csv_path:
        test = opened(options.test_csv_path, "test_csv_path", alike)
    return Tables(table, validation, test)


def _written_by_job(options: TrainOptions) -> list[str]:
    """The files of earlier runs, which matter if the job folder lies in a folder of data."""
    folder = JobFolder(options)
    return job_files.files_of_job(folder.path, folder.exports) if folder.path else []
