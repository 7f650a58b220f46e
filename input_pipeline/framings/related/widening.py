"""Adding the derived columns to a main table, so that it can be read as any other.

A *derived column* is computed from a related table, as the count of a customer's orders is.
"""

from itertools import chain

import numpy as np
import pyarrow as pa

from input_pipeline.framings.related.database import Database
from input_pipeline.framings.related.matching import require_match_in_new_rows
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.reading import TableDecoder, numbers_in
from input_pipeline.framings.related.spec import RelatedSpec
from input_pipeline.reading.formats.frames import spooled
from input_pipeline.reading.table import Table


def add_derived_columns(table: Table, database: Database, *, is_profiled: bool = False) -> None:
    """Compute the derived columns of all a table's rows, hold them on disk, and add them to it.

    `is_profiled` says that this is the training table. Any other is refused if its keys no longer
    match.
    """
    spec = database.spec
    if not spec.added_columns:
        return
    main_rows = TableDecoder(spec, MAIN_TABLE, is_profiled).main_rows(table)
    parts = (with_dates(part, spec) for part in database.derived_columns(main_rows))
    first = next(parts)  # The file's schema is needed before any rows are written.
    batches = (batch for part in chain([first], parts) for batch in part.to_batches())
    table.add_columns(spooled(first.schema, batches))
    if not is_profiled:
        for name, counts in database.key_counts.items():
            require_match_in_new_rows(spec.table(name), counts)


def with_dates(derived: pa.Table, spec: RelatedSpec) -> pa.Table:
    """Turn the seconds in the main table's derived date columns into timestamps."""
    for place, column in enumerate(spec.derived_for(MAIN_TABLE)):
        if column.kind == "datetime":
            microseconds = pa.array(
                np.rint(1e6 * numbers_in(derived, column.name)), from_pandas=True
            )
            times = microseconds.cast(pa.int64()).cast(pa.timestamp("us"))
            derived = derived.set_column(place, column.name, times)
    return derived
