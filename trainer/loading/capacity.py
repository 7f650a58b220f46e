"""How many rows a job may hold in memory.

A job either trains one network that the user names, or runs a *search* over many models. Its
capacity is the bytes that there is room for, divided by an estimate of one row's peak bytes with
all its copies and temporaries. A search whose table is larger runs on a sample, and its best models
then learn from all rows on disk. The numbers in the estimates are bytes for each row, column, word
or model output.
"""

from input_pipeline.dataset.dataset import Capacity
from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.framings.base import framing_of
from input_pipeline.labels.target import Target
from input_pipeline.schema import Schema
from trainer.job.options import TrainOptions
from utils.dask_cluster import connected
from utils.errors import InputError
from utils.resources import bytes_for_data

_FEWEST_ROWS = 1000  # Held whatever the limits.
_SEARCH_BYTES = 350_000_000  # For compiling RealMLP and exporting an ensemble, on any table.
_BYTES_PER_SECOND = 20_000_000  # The most bytes of rows for each second of a search's time limit.
_SHARE_FOR_ALL_ROWS = 0.6  # The share of a search's memory for learning from all rows on disk.
_SMALLEST_SAMPLE_SHARE = 0.5  # A sample has at least this share of the rows that would fit.
_EXTRA_COLUMNS = 4  # A date or a text weighs as much as this many further columns.
_MOST_WORDS = 200  # The most words that are counted for one cell of text.


def capacity_for(
    options: TrainOptions, schema: Schema, target: Target, earlier: Capacity | None
) -> Capacity:
    """Return what the job's limits allow. A resumed job keeps its `earlier` capacity.

    Examples that are made of several rows each cannot be sampled, so they must all be in memory.
    """
    examples = framing_of(schema).example_schema
    estimate = _search_capacity if options.searches else _network_capacity
    most = estimate(options, examples, target)
    if earlier and options.memory_limit and min(earlier.rows, schema.rows) > most.rows:
        raise InputError(
            f"{options.job_dir} holds a job that keeps more rows in memory than these limits "
            "allow. Raise --memory_limit, or pass --overwrite to start afresh."
        )
    if earlier:
        return earlier
    can_sample = options.searches and not schema.framing.example_shape
    return _sample_capacity(options, examples, target) if can_sample else most


def room_beside_sample(options: TrainOptions) -> int:
    """Return the bytes that a search has for learning from all rows."""
    return int(_SHARE_FOR_ALL_ROWS * _room_beside_libraries(options))


def _network_capacity(options: TrainOptions, schema: Schema, target: Target) -> Capacity:
    """Return how many rows fit for one named network, if it needs the widest encoding."""
    widest = Needs(
        buckets=True, crosses=True, flat_text=True, flat_categories=not options.has_target
    )
    encoded_width = sum(Encoder.of(schema, widest).widths.values()) + _count_outputs(target)
    columns, words = _columns_and_words(schema)
    row_bytes = 40 * columns + 30 * words + 12 * encoded_width + 200  # Each factor is in bytes.
    return Capacity(max(_FEWEST_ROWS, int(bytes_for_data(options.memory_limit) / row_bytes)))


def _search_capacity(options: TrainOptions, schema: Schema, target: Target) -> Capacity:
    """Return how many rows fit for a search that has no other rows than those in memory.

    If not even half of the table would fit, and there is no text, the search does without generated
    features, such as crosses and target means.
    """
    room = _search_room(options)
    plain_bytes, full_bytes = _search_row_bytes(schema, target)
    _, words = _columns_and_words(schema)
    low_memory = not words and schema.rows > 2 * room / full_bytes
    rows = room / (plain_bytes if low_memory else full_bytes)
    return Capacity(max(_FEWEST_ROWS, int(rows)), low_memory)


def _sample_capacity(options: TrainOptions, schema: Schema, target: Target) -> Capacity:
    """Return the size of a search's sample, which each Dask worker must hold too.

    For a table far past the limit, a smaller sample leaves time and memory for all the rows.
    """
    room = _search_room(options)
    if options.dask_scheduler:
        with connected(options.dask_scheduler) as cluster:
            room = min([room, *(worker.room for worker in cluster.workers().values())])
    _, row_bytes = _search_row_bytes(schema, target)
    rows = room / row_bytes
    share = min(1, max(_SMALLEST_SAMPLE_SHARE, rows / schema.rows))
    return Capacity(max(_FEWEST_ROWS, int(rows * share)))


def _search_row_bytes(schema: Schema, target: Target) -> tuple[int, float]:
    """Estimate a row's bytes in a search: without generated features, and with them."""
    columns, words = _columns_and_words(schema)
    outputs = max(1, _count_outputs(target))
    plain = 300 + 70 * columns + 40 * outputs
    # Target encoding adds columns for up to four classes, and for one in a binary task.
    encoded_classes = min(outputs, 4) if outputs > 2 else 1
    generated = 3000 + 1500 * encoded_classes + 300 * words
    # `target.targets` is empty for a single target. Several each add generated features.
    return plain, plain + generated * (1 + len(target.targets))


def _columns_and_words(schema: Schema) -> tuple[int, float]:
    """Return a row's size: in plain columns, and in the words of its texts."""
    columns = len(schema.features()) + _EXTRA_COLUMNS * len(schema.features("datetime", "text"))
    return columns, sum(min(column.words, _MOST_WORDS) for column in schema.features("text"))


def _count_outputs(target: Target) -> int:
    """Count the classes of all targets. Among several targets, an amount counts as one."""
    if not target.targets:
        return len(target.classes)
    return sum(len(part.classes) or 1 for part in target.targets.values())


def _room_beside_libraries(options: TrainOptions) -> int:
    """Return the bytes for data, less a search's fixed cost, but at least a third of them."""
    room = bytes_for_data(options.memory_limit)
    return max(room - _SEARCH_BYTES, room // 3)


def _search_room(options: TrainOptions) -> int:
    """Return the bytes of rows that a search has both memory and time for."""
    room = _room_beside_libraries(options)
    if options.time_limit:
        room = min(room, int(options.time_limit * _BYTES_PER_SECOND))
    # Resampling adds copies of the rare classes' rows.
    return room * 2 // 3 if options.class_balance == "resample" else room
