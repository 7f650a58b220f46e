"""Telling the files that a job wrote from a user's files in the same folder.

A file is a job's only if it has one of a job's names. If `_SIGNATURES` lists its extension, it must
also begin as that kind of file does when a job writes it. No other file is ever deleted, or written
over without a copy being kept.
"""

import posixpath
import re
import shutil
from itertools import count

from utils import storage
from utils.log import notice

# Regular expressions for the names of a job's files.
# Results are written when training has ended, and are stale as soon as it goes on.
RESULTS = (
    r"(metrics|leaderboard|calibration|export_summary)\.json|report\.html|model\.npz"
    r"|out_of_fold_rows\.parquet|backtests\.csv"
)
IN_JOB_FOLDER = rf"(config|schema|cluster_count)\.json|{RESULTS}"
# In `checkpoints/`: a network's steps, of which `.kept` ones stay for good, and a search's trials.
STEPS = r"step-\d{9}(\.kept)?\.npz"
STEPS_AND_TRIALS = rf"{STEPS}|trial-\d{{4,}}\.npz"
CHECKPOINTS = rf"{STEPS_AND_TRIALS}|session\.npz"
EVENTS = r"events\.out\.tfevents\.\d+\.tabkiln"  # TensorBoard's logs.
IN_EXPORT = r"(saved_model|fingerprint)\.pb|(variables|assets|assets\.extra)/.*"

# The bytes that stand near the start of a job's files, by their extensions.
_SIGNATURES = {
    ".json": b'"format_version"',
    ".npz": b"facts.npy",
    ".html": b"<title>tabkiln: ",
    ".parquet": b"PAR1",
    ".csv": b",step,actual,prediction,quantile_",
}
_BYTES_LOOKED_AT = 1000


def named_in(folder: str, pattern: str) -> list[str]:
    """Return the paths in a folder whose names match a pattern."""
    names = (name for name in storage.children(folder) if re.fullmatch(pattern, name))
    return [storage.join(folder, name) for name in names]


def files_of_job(job_dir: str, exports: str) -> list[str]:
    """Return the files that a job has left in its folder, and those of its exports.

    `exports` is the folder of the exports' numbered versions. Only the files' names are checked.
    """
    if not storage.exists(storage.join(job_dir, "config.json")):
        return []
    paths = named_in(job_dir, IN_JOB_FOLDER)
    paths += named_in(storage.join(job_dir, "checkpoints"), CHECKPOINTS)
    paths += named_in(storage.join(job_dir, "logs"), EVENTS)
    for version in filter(storage.is_folder, named_in(exports, r"\d+")):
        names = storage.files_under(version)
        paths += [storage.join(version, name) for name in names if re.fullmatch(IN_EXPORT, name)]
    return paths


def was_written_by_a_job(path: str) -> bool:
    """Tell whether a file that has one of a job's names also has a job's content.

    Only its start counts, so one that a crash has cut short or left empty is still a job's. So is
    any file whose extension has no signature.
    """
    if storage.is_folder(path):
        return False
    with storage.open_binary(path) as file:
        start = file.read(_BYTES_LOOKED_AT)
    return not start or _SIGNATURES.get(posixpath.splitext(path)[1], b"") in start


def remove(path: str) -> None:
    """Delete a file if it is there and a job wrote it."""
    if storage.exists(path) and was_written_by_a_job(path):
        storage.remove(path)


def make_room(path: str) -> None:
    """Before a checkpoint is written, keep a copy of any file of that name that is not a job's.

    Such a file may be a user's, or a checkpoint that is damaged beyond recognition.
    """
    if not storage.exists(path) or was_written_by_a_job(path):
        return
    copies = (f"{path}.{number}.bak" for number in count(1))
    copy = next(name for name in copies if not storage.exists(name))
    with storage.open_binary(path) as source, storage.writing(copy) as destination:
        shutil.copyfileobj(source, destination)
    notice(f"{path} was not this job's checkpoint, but the job needs its name. It is now {copy}.")
