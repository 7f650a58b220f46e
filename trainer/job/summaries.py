"""Scalars for TensorBoard, in one event file for each run."""

import io
import time

from tensorboard.summary.writer.record_writer import RecordWriter

from utils import storage
from utils.tensorflow import tf

_SECONDS_BETWEEN_WRITES = 10  # Trades fresh charts against rewriting the whole file.


class Summaries:
    """A writer of TensorBoard scalars. Without a folder, it writes nothing.

    Events gather in memory and the file is replaced whole, which also works in a bucket.
    `first_step` is the step of the checkpoint that the run resumes from.
    """

    def __init__(self, folder: str | None, first_step: int = 0) -> None:
        name = f"events.out.tfevents.{time.time_ns()}.tabkiln"
        self._path = folder and storage.join(folder, name)
        self._bytes = io.BytesIO()
        self._records = RecordWriter(self._bytes)
        self._last_written = time.monotonic()
        self._record(file_version="brain.Event:2")  # The header of every event file.
        # This tells TensorBoard to drop what a killed run logged after its last checkpoint.
        restart = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        self._record(step=first_step + 1, session_log=restart)

    def add(self, step: int, scalars: dict[str, float]) -> None:
        """Record a step's scalars, and write the file if it has not been written lately."""
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self._record(step=step, summary={"value": values})
        if time.monotonic() - self._last_written > _SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        if self._path:
            with storage.writing(self._path) as file:
                file.write(self._bytes.getvalue())
        self._last_written = time.monotonic()

    def _record(self, **fields: object) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), **fields)
        self._records.write(event.SerializeToString())
