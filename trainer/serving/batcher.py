"""Running concurrent small requests as one call of the model."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

from trainer.export.export import Export, count_rows
from trainer.serving.outputs import JsonRows, predict_rows
from utils.arrays import Arrays

_MAX_BATCH_ROWS = 512  # Bounds how long a request can wait for the call before its own.


@dataclass(frozen=True)
class _QueuedRequest:
    """A waiting request: the loaded model to run, its arrays by name, and its future result."""

    export: Export
    inputs: Arrays
    answers: asyncio.Future[JsonRows]


class Batcher:
    """Queues requests, and runs them in batches on one thread.

    Nothing waits for a batch to fill: a call takes whatever arrived during the call before.
    """

    def __init__(self) -> None:
        self._queue = deque[_QueuedRequest]()
        self._thread = ThreadPoolExecutor(1)
        self._draining: asyncio.Task[None] | None = None

    async def answers(self, export: Export, inputs: Arrays) -> JsonRows:
        """Run the loaded model on a request's inputs, and return a JSON object for each row.

        A large request runs on a thread of its own, and holds up no other.
        """
        if count_rows(inputs) > _MAX_BATCH_ROWS:
            return await asyncio.to_thread(predict_rows, export, [inputs])
        request = _QueuedRequest(export, inputs, asyncio.get_running_loop().create_future())
        self._queue.append(request)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await request.answers

    async def _drain(self) -> None:
        """Run batches until the queue is empty. A batch never mixes two versions of the model."""
        while self._queue:
            batch, rows = [], 0
            export = self._queue[0].export
            while self._queue and self._queue[0].export is export and rows < _MAX_BATCH_ROWS:
                batch.append(self._queue.popleft())
                rows += count_rows(batch[-1].inputs)
            await self._run(batch)

    async def _run(self, batch: list[_QueuedRequest]) -> None:
        """Call the model once, and hand each request its rows, unless it has been cancelled.

        If the call fails, each request runs again alone, so that only the culprit fails.
        """
        inputs = [request.inputs for request in batch]
        try:
            call = self._thread.submit(predict_rows, batch[0].export, inputs)
            rows = iter(await asyncio.wrap_future(call))
        except Exception as error:
            if len(batch) > 1:
                for request in batch:
                    await self._run([request])
            elif not batch[0].answers.done():
                batch[0].answers.set_exception(error)
            return
        for request in batch:
            answers = list(islice(rows, count_rows(request.inputs)))
            if not request.answers.done():
                request.answers.set_result(answers)
