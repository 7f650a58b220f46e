"""Telling whether the rows that score an export are rows that it was trained on."""

from input_pipeline.learned_rows import MatchCounts
from trainer.export.export import Export
from utils.arrays import Array
from utils.log import notice


class TrainingOverlap:
    """Counts the scored rows that match an export's sketch: hashes of some of its training rows."""

    def __init__(self, export: Export) -> None:
        self._sketch, self._matches = export.summary.learned_rows, MatchCounts()

    @property
    def can_tell(self) -> bool:
        """Whether the export has a sketch. One that a `TrainingSession` wrote has none."""
        return self._sketch is not None

    def add(self, fingerprints: Array) -> None:
        """Count a batch of rows, by the hash of each."""
        if self._sketch:
            self._matches += self._sketch.matches(fingerprints)

    def reported(self, model: str = "the model") -> dict[str, float]:
        """Return the entry `learned_share` for a report, and give a notice that names the `model`.

        There is neither unless far more rows match than naturally recur in such data.
        """
        share = self._sketch.learned_share(self._matches) if self._sketch else None
        if share is None:
            return {}
        notice(
            f"{model} was trained on about {share:.0%} of these rows, so its scores flatter it. "
            "Score it on rows that it has not seen."
        )
        return {"learned_share": share}
