"""How many rows a job may hold in memory."""

from dataclasses import dataclass

from input_pipeline.features.encoder import Encoder, Needs
from input_pipeline.labels import Target
from input_pipeline.schema import Schema
from input_pipeline.transform import transform_of
from trainer.job.options import TrainOptions
from utils.errors import InputError
from utils.resources import bytes_for_data

_FEWEST_ROWS = 1000
_SEARCH_BYTES = 350_000_000  # For compiling RealMLP and exporting an ensemble, on any table.
_BYTES_A_SECOND = 20_000_000  # A search cannot digest more than this for each second it has.


@dataclass(frozen=True)
class Capacity:
    """A `lean` search does without generated features, and so fits several times the rows."""

    rows: int
    lean: bool = False


def capacity_for(
    options: TrainOptions, schema: Schema, target: Target, earlier: Capacity | None
) -> Capacity:
    """What these limits allow. A job that goes on keeps its `earlier` capacity."""
    now = _estimated(options, transform_of(schema).schema, target)
    if earlier and options.memory_limit and min(earlier.rows, schema.rows) > now.rows:
        raise InputError(
            f"{options.job_dir} holds a job that keeps more rows in memory than these limits "
            "allow. Raise --memory_limit, or pass --overwrite to start afresh."
        )
    return earlier or now


def _estimated(options: TrainOptions, schema: Schema, target: Target) -> Capacity:
    """The bytes a row are estimates of the peak, with all copies and temporaries."""
    room = bytes_for_data(options.memory_limit)
    columns = len(schema.features()) + 4 * len(schema.features("datetime", "text"))
    words = sum(min(column.words, 200) for column in schema.features("text"))
    if not options.searches:
        widest = Needs(
            buckets=True, crosses=True, flat_text=True, flat_categories=not options.has_target
        )
        encoded = sum(Encoder.of(schema, widest).widths.values()) + len(target.classes)
        return Capacity(
            max(_FEWEST_ROWS, int(room / (40 * columns + 30 * words + 12 * encoded + 200)))
        )
    room = max(room - _SEARCH_BYTES, room // 3)
    if options.time_limit:
        room = min(room, int(options.time_limit * _BYTES_A_SECOND))
    if options.class_balance == "resample":
        room = room * 2 // 3
    outputs = max(1, len(target.classes))
    plain = 300 + 70 * columns + 40 * outputs
    generated = plain + 3000 + 1500 * (min(outputs, 4) if outputs > 2 else 1) + 300 * words
    lean = not words and schema.rows > 2 * room / generated
    return Capacity(max(_FEWEST_ROWS, int(room / (plain if lean else generated))), lean)
