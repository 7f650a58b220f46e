"""A search's checkpoints: one numbered file after each slice of training, never written again.

A *trial* is one candidate model of the search. It trains in one or more *slices* of time.
"""

from collections.abc import Iterator

from models.model import restored_value
from models.nodes.ensemble import Linked
from trainer.job import job_files
from utils import storage
from utils.arrays import Array, Arrays
from utils.formats import Damaged, read_arrays, write_arrays
from utils.frozen import Description, Frozen, described
from utils.log import notice


class TrialFiles:
    """Writes and reads a folder's trial files.

    A file holds a trial's record and its model, except for arrays that an earlier file holds.

    Attributes:
        folds: How many folds the trials use. None until a search has stored or set it.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._written = 0  # The number of the last file.
        self._newest: dict[int, int] = {}  # By trial, the number of its newest file.
        self._homes: dict[str, int] = {}  # By an array's key, the number of the file that holds it.
        self._shared: dict[str, Frozen] = {}  # The parts that restored models have in common.
        first = self._read(1)
        self.folds: int | None = first[0]["folds"] if first else None
        self._resumes = bool(first)

    def earlier(self) -> Iterator[tuple[Description, Array | None, list[int]]]:
        """Yield the `trial`, `estimates` and `kept` of each `add` in an earlier run, in order."""
        while self._resumes and (content := self._read(self._written + 1)):
            facts, arrays = content
            estimates = arrays.pop("estimates", None)
            self._note(facts["trial"], arrays)
            yield facts["trial"], estimates, facts["kept"]

    def add(
        self, trial: Description, model: Linked | None, estimates: Array | None, kept: list[int]
    ) -> None:
        """Write the next file.

        Args:
            trial: The trial's record, as JSON values.
            model: Its model, or None if there is none to store.
            estimates: Its predictions for the validation rows, if it has any.
            kept: The numbers of all trials that may still join the ensemble.
        """
        description, arrays = described(model) if model else ({}, {})
        new = {key: array for key, array in arrays.items() if key not in self._homes}
        facts = {"trial": trial, "model": description, "folds": self.folds, "kept": kept}
        scored = {} if estimates is None else {"estimates": estimates}
        # Files that followed a damaged one are left from an abandoned run. Reading stops at a
        # missing number, so removing the file after this one keeps them unread.
        job_files.remove(self._path(self._written + 2))
        job_files.make_room(self._path(self._written + 1))
        write_arrays(self._path(self._written + 1), facts, new | scored)
        self._note(trial, new)

    def model(self, trial: int) -> Linked:
        """Read back the newest model of the trial with this number."""
        facts, arrays = read_arrays(self._path(self._newest[trial]))
        for number in {self._homes[key] for key in facts["model"]["arrays"] if key not in arrays}:
            arrays |= read_arrays(self._path(number))[1]
        return restored_value(facts["model"], arrays, self._shared)

    def with_shared_parts(self, model: Linked) -> Linked:
        """Return an equal model that shares the parts it has in common with those read back."""
        return restored_value(*described(model), self._shared)

    def _note(self, trial: Description, arrays: Arrays) -> None:
        """Remember that the next file holds this trial and these arrays."""
        self._written += 1
        self._newest[trial["number"]] = self._written
        self._homes |= dict.fromkeys(arrays, self._written)

    def _read(self, number: int) -> tuple[Description, Arrays] | None:
        """Return a file's JSON values and its arrays, or None if it is missing or damaged."""
        path = self._path(number)
        if not storage.exists(path):
            return None
        try:
            return read_arrays(path)
        except Damaged:
            notice(f"{path} is damaged, so the search goes on from before it.")
            return None

    def _path(self, number: int) -> str:
        return storage.join(self._folder, f"trial-{number:04}.npz")
