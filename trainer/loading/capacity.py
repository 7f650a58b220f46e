"""How many rows a job may hold in memory."""

from input_pipeline.dataset.dataset import Capacity
from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.framings.base import framing_of
from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from trainer.job.options import TrainOptions
from utils.dask_cluster import connected
from utils.errors import InputError
from utils.resources import bytes_for_data

_FEWEST_ROWS = 1000
_SEARCH_BYTES = 350_000_000  # For compiling RealMLP and exporting an ensemble, on any table.
_BYTES_A_SECOND = 20_000_000  # A search cannot digest more than this for each second it has.


def capacity_for(
    options: TrainOptions, schema: Schema, target: Target, earlier: Capacity | None
) -> Capacity:
    """What these limits allow. A job that goes on keeps its `earlier` capacity."""
    examples = framing_of(schema).example_schema
    most = _estimated(options, examples, target)
    if earlier and options.memory_limit and min(earlier.rows, schema.rows) > most.rows:
        raise InputError(
            f"{options.job_dir} holds a job that keeps more rows in memory than these limits "
            "allow. Raise --memory_limit, or pass --overwrite to start afresh."
        )
    streams = options.searches and not schema.framing.example_shape
    return earlier or (_sample(options, examples, target) if streams else most)


def _sample(options: TrainOptions, schema: Schema, target: Target) -> Capacity:
    """The size of a search's sample.

    Far past the limit, a smaller one leaves time and memory for all the rows.
    """
    room = min([_search_room(options), *_rooms_of_workers(options)])
    rows = room / _search_bytes(schema, target)[1]
    return Capacity(max(_FEWEST_ROWS, int(rows * min(1, max(0.5, rows / schema.rows)))))


def room_beside_sample(options: TrainOptions) -> int:
    """The bytes that a search has for learning from all rows."""
    return int(0.6 * _beside_libraries(options))


def _estimated(options: TrainOptions, schema: Schema, target: Target) -> Capacity:
    """The bytes a row are estimates of the peak, with all copies and temporaries."""
    columns, words = _columns_and_words(schema)
    if not options.searches:
        widest = Needs(
            buckets=True, crosses=True, flat_text=True, flat_categories=not options.has_target
        )
        encoded = sum(Encoder.of(schema, widest).widths.values()) + _classes(target)
        each = 40 * columns + 30 * words + 12 * encoded + 200
        return Capacity(max(_FEWEST_ROWS, int(bytes_for_data(options.memory_limit) / each)))
    room, (plain, generated) = _search_room(options), _search_bytes(schema, target)
    lean = not words and schema.rows > 2 * room / generated
    return Capacity(max(_FEWEST_ROWS, int(room / (plain if lean else generated))), lean)


def _columns_and_words(schema: Schema) -> tuple[int, float]:
    columns = len(schema.features()) + 4 * len(schema.features("datetime", "text"))
    return columns, sum(min(column.words, 200) for column in schema.features("text"))


def _search_bytes(schema: Schema, target: Target) -> tuple[int, float]:
    """For a row without generated features, and with them."""
    (columns, words), outputs = _columns_and_words(schema), max(1, _classes(target))
    plain = 300 + 70 * columns + 40 * outputs
    generated = 3000 + 1500 * (min(outputs, 4) if outputs > 2 else 1) + 300 * words
    return plain, plain + generated * (1 + len(target.targets))  # Each target has its own too.


def _classes(target: Target) -> int:
    return sum(len(own.classes) or bool(target.targets) for own in target.by_prefix.values())


def _beside_libraries(options: TrainOptions) -> int:
    room = bytes_for_data(options.memory_limit)
    return max(room - _SEARCH_BYTES, room // 3)


def _search_room(options: TrainOptions) -> int:
    room = _beside_libraries(options)
    if options.time_limit:
        room = min(room, int(options.time_limit * _BYTES_A_SECOND))
    return room * 2 // 3 if options.class_balance == "resample" else room


def _rooms_of_workers(options: TrainOptions) -> list[int]:
    """The bytes that each Dask worker has for data.

    Each holds the whole sample.
    """
    if not options.dask_scheduler:
        return []
    with connected(options.dask_scheduler) as cluster:
        return [worker.room for worker in cluster.workers().values()]
