"""Running concurrent requests as one call."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from input_pipeline.schema import Schema
from trainer.export.export import Export, count_rows
from trainer.scoring.writers import json_values
from utils.arrays import Arrays

_MOST_ROWS = 512
Answers = list[dict[str, Any]]


@dataclass(frozen=True)
class _Waiting:
    export: Export
    inputs: Arrays
    answers: asyncio.Future[Answers]


class Batcher:
    """Nothing waits for a batch to fill: a call takes whatever arrived during the one before."""

    def __init__(self) -> None:
        self._waiting = deque[_Waiting]()
        self._thread = ThreadPoolExecutor(1)
        self._running: asyncio.Task[None] | None = None

    async def answers(self, export: Export, inputs: Arrays) -> Answers:
        """An object for each row. A large request runs apart, so that it holds up no other."""
        if count_rows(inputs) > _MOST_ROWS:
            return await asyncio.to_thread(answers_to, export, [inputs])
        request = _Waiting(export, inputs, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._drain())
        return await request.answers

    async def _drain(self) -> None:
        while self._waiting:
            batch, rows = [], 0
            export = self._waiting[0].export
            while self._waiting and self._waiting[0].export is export and rows < _MOST_ROWS:
                batch.append(self._waiting.popleft())
                rows += count_rows(batch[-1].inputs)
            await self._run(batch)

    async def _run(self, batch: list[_Waiting]) -> None:
        """If the call fails, each request runs again alone, and only the culprit fails."""
        given = batch[0].export, [each.inputs for each in batch]
        try:
            rows = iter(await asyncio.wrap_future(self._thread.submit(answers_to, *given)))
        except Exception as error:
            if len(batch) > 1:
                for request in batch:
                    await self._run([request])
            elif not batch[0].answers.done():
                batch[0].answers.set_exception(error)
            return
        for request in batch:
            own = list(islice(rows, count_rows(request.inputs)))
            if not request.answers.done():
                request.answers.set_result(own)


def answers_to(export: Export, requests: list[Arrays]) -> Answers:
    inputs = {name: np.concatenate([each[name] for each in requests]) for name in requests[0]}
    if not count_rows(inputs):
        return []
    outputs = served_outputs(export, inputs)
    names = sorted(outputs)
    columns = (json_values(outputs[name]) for name in names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def served_outputs(export: Export, inputs: Arrays) -> Arrays:
    """The outputs of the `json` signature."""
    return export.outputs(inputs) | keys_of(export.schema, inputs)


def keys_of(schema: Schema, inputs: Arrays) -> Arrays:
    """The `key` of each example's newest row, if the model has one."""
    key = schema.with_role("key")
    return (
        {"key": inputs[str(key.alias)].reshape(-1, schema.framing.example_rows)[:, -1]}
        if key
        else {}
    )
