"""Saving and finding the checkpoints of a network in training, and deleting old ones."""

import re
import time
from collections.abc import Sequence

from trainer.job import job_files
from trainer.job.option_groups import LoopOptions
from utils import storage
from utils.arrays import Array
from utils.formats import Damaged, read_arrays, write_arrays
from utils.frozen import Description
from utils.log import notice

_DEFAULT_SECONDS = 60  # Between checkpoints, where no flag says otherwise.


class Checkpoints:
    """A folder's checkpoints: `step-N.npz`, or `step-N.kept.npz` for those never to be deleted."""

    def __init__(self, folder: str, options: LoopOptions) -> None:
        self._folder, self._options = folder, options
        self._last_saved = self._last_kept = time.monotonic()

    def is_due(self, step: int) -> bool:
        """Tell whether the flags call for a checkpoint now."""
        if interval := self._options.save_checkpoints_steps:
            return step % interval == 0
        seconds = self._options.save_checkpoints_secs or _DEFAULT_SECONDS
        return time.monotonic() - self._last_saved >= seconds

    def save(self, step: int, facts: Description, arrays: Sequence[Array]) -> None:
        """Write a checkpoint, and delete those that `--keep_checkpoint_max` has no room for.

        `facts` is the training loop's state as JSON values, and `arrays` holds its variables.
        """
        hours = self._options.keep_checkpoint_every_n_hours
        self._last_saved = time.monotonic()
        name = f"step-{step:09}.npz"
        if hours is not None and self._last_saved - self._last_kept >= 3600 * hours:
            self._last_kept = self._last_saved
            name = f"step-{step:09}.kept.npz"
        job_files.make_room(self._path(name))
        write_arrays(self._path(name), facts, {str(i): array for i, array in enumerate(arrays)})
        # A later name is a damaged file that `latest` passed over.
        so_far = [other for other in self._names() if other <= name]
        for old in so_far[: -self._options.keep_checkpoint_max]:  # A limit of 0 keeps them all.
            if ".kept" not in old:
                job_files.remove(self._path(old))

    def latest(self) -> tuple[Description, list[Array]] | None:
        """Return the facts and arrays of the newest checkpoint that can be read, if any."""
        for name in reversed(self._names()):
            try:
                facts, arrays = read_arrays(self._path(name))
            except Damaged:
                notice(f"{self._path(name)} is damaged, so the checkpoint before it is used.")
                continue
            return facts, list(arrays.values())
        return None

    def _names(self) -> list[str]:
        names = storage.children(self._folder)
        return [name for name in names if re.fullmatch(job_files.STEPS, name)]

    def _path(self, name: str) -> str:
        return storage.join(self._folder, name)
