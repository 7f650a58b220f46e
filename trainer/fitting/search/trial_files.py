"""A search's checkpoints: one file after each slice, which is never written again."""

from collections.abc import Iterator
from itertools import count

from models.model import restored_value
from models.nodes.ensemble import Linked
from trainer.job import job_files
from utils import storage
from utils.arrays import Array, Arrays
from utils.formats import Damaged, read_arrays, write_arrays
from utils.frozen import Description, Frozen, described
from utils.log import notice


class TrialFiles:
    """A file holds a trial's whole model, except for arrays that an earlier file holds.

    `folds` is how many folds the stored trials used, if there are any.
    """

    def __init__(self, folder: str) -> None:
        self._folder, self._written = folder, 0
        self._newest: dict[int, int] = {}  # Each trial's file.
        self._homes: dict[str, int] = {}  # Each array's.
        self._shared: dict[str, Frozen] = {}
        first = self._read(1)
        self.folds: int | None = first[0]["folds"] if first else None
        self._resumes = bool(first)

    def earlier(self) -> Iterator[tuple[Description, Array | None, list[int]]]:
        """What `add` was given before: each trial, its estimates, and the trials that were kept."""
        for number in count(1) if self._resumes else ():
            if not (found := self._read(number)):
                return
            facts, arrays = found
            estimates = arrays.pop("estimates", None)
            self._note(facts["trial"], arrays)
            yield facts["trial"], estimates, facts["kept"]

    def add(
        self, trial: Description, model: Linked | None, estimates: Array | None, kept: list[int]
    ) -> None:
        description, arrays = described(model) if model else ({}, {})
        new = {key: array for key, array in arrays.items() if key not in self._homes}
        facts = {"trial": trial, "model": description, "folds": self.folds, "kept": kept}
        scored = {} if estimates is None else {"estimates": estimates}
        # Files that followed a damaged one belong to another history. A gap keeps them unread.
        job_files.remove(self._path(self._written + 2))
        job_files.make_room(self._path(self._written + 1))
        write_arrays(self._path(self._written + 1), facts, new | scored)
        self._note(trial, new)

    def model(self, trial: int) -> Linked:
        facts, arrays = read_arrays(self._path(self._newest[trial]))
        for number in {self._homes[key] for key in facts["model"]["arrays"] if key not in arrays}:
            arrays |= read_arrays(self._path(number))[1]
        return restored_value(facts["model"], arrays, self._shared)

    def _note(self, trial: Description, arrays: Arrays) -> None:
        self._written += 1
        self._newest[trial["number"]] = self._written
        self._homes |= dict.fromkeys(arrays, self._written)

    def _read(self, number: int) -> tuple[Description, Arrays] | None:
        """None where the usable files end."""
        if not storage.exists(path := self._path(number)):
            return None
        try:
            return read_arrays(path)
        except Damaged:
            notice(f"{path} is damaged, so the search goes on from before it.")
            return None

    def _path(self, number: int) -> str:
        return storage.join(self._folder, f"trial-{number:04}.npz")
