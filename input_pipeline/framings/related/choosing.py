"""Choosing which columns a model derives from its related tables, within the job's limits.

A *candidate* is a derived column that training computes on trial, and keeps only if it helps. This
module lists the candidates (`candidates.py`), computes them for a sample of the main table's rows,
asks which help (`selection.py`), and removes the others (`pruning.py`). The *spec* is the stored
description of the tables, their links and their derived columns. The *main table* is the one with
the rows to predict, and the related tables are linked to it by keys.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from input_pipeline.framings.base import TrainingSource, column_options
from input_pipeline.framings.related.candidates import is_always_kept, with_candidates
from input_pipeline.framings.related.database import Database
from input_pipeline.framings.related.keyed_rows import KeyedRows
from input_pipeline.framings.related.matching import matched_share, require_match_in_training
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.pruning import pruned_spec
from input_pipeline.framings.related.reading import TIME, TableDecoder, numbers_in
from input_pipeline.framings.related.selection import useful_columns
from input_pipeline.framings.related.spec import RelatedSpec
from input_pipeline.options import ReadOptions
from input_pipeline.rows import Rows
from utils.arrays import Array
from utils.log import logger
from utils.resources import bytes_for_data

_FEWEST_SELECTION_ROWS = 2000  # The selection takes so many rows whatever the job's limits.
# The selection's cost follows its cells, which are its rows times its candidates.
_MOST_CELLS = 20_000_000  # This bounds the cost of a job that has no tight limits.
_CELLS_PER_SECOND = 150_000  # The cells allowed for each second of `--time_limit`.
_BYTES_PER_CELL = 60  # The memory allowed for each cell.


def names_in_flags(source: TrainingSource) -> set[str]:
    """Return the columns that flags name, among which may be derived ones."""
    options, columns = source.options, column_options(source)
    return {*options.increasing, *options.decreasing, *columns.data_type, *columns.to_drop}


class ColumnChooser:
    """Chooses the derived columns of a training job.

    Args:
        source: The job's tables and flags.
        spec: The linked tables, with no derived columns yet.
        rows: Each related table's rows, by its name.
        options: The job's reading options, which hold its memory limit.
    """

    def __init__(
        self,
        source: TrainingSource,
        spec: RelatedSpec,
        rows: Mapping[str, KeyedRows],
        options: ReadOptions,
    ) -> None:
        self._source = source
        self._spec = spec
        self._rows = rows
        self._options = options

    def choose(self, sample: Rows) -> RelatedSpec:
        """Return the spec with the columns that help to predict the labels of sampled main rows.

        Candidates that a flag names are kept too, and so are those that any user would expect. A
        job without a target keeps a few basic candidates, with no selection.
        """
        source = self._source
        has_labels = source.options.has_target
        assert sample.sources is not None
        spec, main_rows = self._check_links(sample.sources)
        cutoff = np.inf  # Only the related rows before this time shape the candidates.
        if spec.main_time:
            cutoff = numbers_in(main_rows, TIME).max(initial=-np.inf)
        names = source.tables.training.names
        spec = with_candidates(
            spec, self._rows, self._options, names, cutoff, only_basic=not has_labels
        )
        candidates = spec.derived_for(MAIN_TABLE)
        if not (has_labels and candidates and len(sample)):
            return spec
        if source.chosen_columns is not None:
            return pruned_spec(spec, {*source.chosen_columns, *names_in_flags(source)})

        order = np.random.default_rng(source.rules.split_seed).permutation(len(sample))
        affordable = np.sort(order[: self._affordable_rows(len(candidates))])
        database = Database(spec, self._rows, self._options)
        table = pa.concat_tables(database.derived_columns([main_rows.take(affordable)]))
        dropped = [name for name in column_options(source).to_drop if name in spec.added_columns]
        texts = [column.name for column in candidates if column.kind == "text"]
        table = table.drop_columns(list({*dropped, *texts}))

        kept = {column.name for column in candidates if is_always_kept(column)}
        kept |= names_in_flags(source)
        if table.num_columns:
            kept.update(useful_columns(table, sample.take(affordable), source.rules.split_seed))
        spec = pruned_spec(spec, kept)
        logger.info(f"kept {len(spec.added_columns):,} of {len(candidates):,} derived columns")
        return spec

    def _check_links(self, positions: Array) -> tuple[RelatedSpec, pa.Table]:
        """Refuse keys that do not match, in one pass over all the tables.

        Returns:
            The spec with how well each table's keys match.
            The keys and times of the main rows at these positions, which must rise.
        """
        spec = self._spec
        sampled_parts = []

        def main_rows() -> Iterator[pa.Table]:
            """Yield all main rows' keys and times, and set aside those at the `positions`."""
            start = 0
            decoder = TableDecoder(spec, MAIN_TABLE, is_profiled=True)
            for rows in decoder.main_rows(self._source.tables.training):
                first, last = np.searchsorted(positions, [start, start + len(rows)])
                sampled_parts.append(rows.take(positions[first:last] - start))
                start += len(rows)
                yield rows

        key_counts = Database(spec, self._rows, self._options).count_keys(main_rows())
        for name, counts in key_counts.items():
            require_match_in_training(spec.table(name), counts)
            spec = spec.with_table(spec.table(name), matched_share=round(matched_share(counts), 3))
        return spec, pa.concat_tables(sampled_parts)

    def _affordable_rows(self, candidate_count: int) -> int:
        """Return how many rows the selection may use, given the job's time and memory."""
        time_limit = self._source.options.time_limit or np.inf
        by_memory = bytes_for_data(self._options.memory_limit) / _BYTES_PER_CELL
        cells = min(_MOST_CELLS, _CELLS_PER_SECOND * time_limit, by_memory)
        return max(_FEWEST_SELECTION_ROWS, int(cells / candidate_count))
