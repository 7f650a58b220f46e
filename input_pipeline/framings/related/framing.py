"""The framing of related tables: plain rows, which first gain their derived columns.

A *framing* turns a job's tables into examples. A *derived column* is computed from a related table,
as the count of a customer's orders is. `Framing` documents the methods that have no docstring here.
"""

from collections.abc import Sequence
from typing import Any

from input_pipeline.dataset.dataset import Dataset
from input_pipeline.framings.base import CompletedInstances, FurtherTable, TrainingSource
from input_pipeline.framings.related.database import Database
from input_pipeline.framings.related.instances import completed, sample_tables
from input_pipeline.framings.related.opening import options_for_scoring, rows_for_scoring
from input_pipeline.framings.related.options import RelatedInput, RelatedOptions
from input_pipeline.framings.related.spec import RelatedSpec
from input_pipeline.framings.related.sql import features_sql
from input_pipeline.framings.related.widening import add_derived_columns
from input_pipeline.framings.rows.framing import RowFraming
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema


class RelatedFraming(RowFraming):
    """Makes an example of each row of the main table, with columns derived from related tables."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        assert isinstance(schema.framing, RelatedSpec)
        self.spec = schema.framing

    @staticmethod
    def fit(source: TrainingSource) -> Dataset:
        from input_pipeline.framings.related.fitting import fit_related

        return fit_related(source)

    def complete_table(self, table: Table, options: ReadOptions) -> None:
        """Add the derived columns, unless the table has them all and no related table is given."""
        if not _given_tables(options) and set(self.spec.added_columns) <= set(table.names):
            return
        spec = self.spec.model_copy(update={"main": self.spec.main.with_read_options(options)})
        rows = rows_for_scoring(spec, _given_tables(options), options)
        add_derived_columns(table, Database(spec, rows, options))

    def complete_instances(self, instances: Sequence[Any]) -> CompletedInstances:
        return completed(self.spec, instances)

    def further_tables(self, options: ReadOptions) -> list[FurtherTable]:
        tables = []
        for table in self.spec.tables:
            if given := _given_tables(options).get(table.name):
                reading = options_for_scoring(table, given, options)
                tables.append(FurtherTable(table.name, table.columns, given.data, reading))
        return tables

    def export_files(self) -> dict[str, str]:
        return {"features.sql": features_sql(self.spec)}

    def sample_instance(self) -> dict[str, Any]:
        instance = {}
        for name, value in super().sample_instance().items():
            if name not in self.spec.added_columns:
                instance[name] = value
        return instance | sample_tables(self.spec)


def _given_tables(options: ReadOptions) -> dict[str, RelatedInput]:
    """Return the tables of `--related`, if the command has that flag."""
    return options.related if isinstance(options, RelatedOptions) else {}


FRAMING = RelatedFraming
