"""Checkpoints of the loop, and which of them stay."""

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


class Checkpoints:
    """Files named `step-N.npz`, or `step-N.kept.npz` when they are kept for good."""

    def __init__(self, folder: str, options: LoopOptions) -> None:
        self._folder, self._options = folder, options
        self._last_saved = self._last_kept = time.monotonic()

    def is_due(self, step: int) -> bool:
        if every := self._options.save_checkpoints_steps:
            return step % every == 0
        return time.monotonic() - self._last_saved >= (self._options.save_checkpoints_secs or 60)

    def save(self, step: int, facts: Description, arrays: Sequence[Array]) -> None:
        hours = self._options.keep_checkpoint_every_n_hours
        self._last_saved = time.monotonic()
        kept = hours is not None and self._last_saved - self._last_kept >= 3600 * hours
        self._last_kept = self._last_saved if kept else self._last_kept
        name = f"step-{step:09}{'.kept' * kept}.npz"
        job_files.make_room(self._path(name))
        write_arrays(self._path(name), facts, {str(i): array for i, array in enumerate(arrays)})
        # A later name is a damaged file that `latest` passed over.
        recent = [each for each in self._names() if each <= name]
        for old in recent[: -self._options.keep_checkpoint_max or 0]:
            if ".kept" not in old:
                job_files.remove(self._path(old))

    def latest(self) -> tuple[Description, list[Array]] | None:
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
