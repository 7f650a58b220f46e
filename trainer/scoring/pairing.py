"""Two exported models' predictions for the same rows, in common classes and quantiles.

A *request* is a batch of a model's inputs, with *facts* such as the labels and the weights. An
*instance* is one entry of that batch: a row, or a sequence of rows. A model's *framing* makes the
requests from a table.
"""

from collections.abc import Iterator
from dataclasses import replace

from input_pipeline.options import ReadOptions, names_in
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import Query, Request
from trainer.export.export import Export
from trainer.scoring.common_target import common_target, in_common_terms, labels_in_order_of
from trainer.scoring.evaluation import scored_request
from utils.errors import InputError
from utils.log import notice
from utils.metrics import Scored


class Pairing:
    """Scores an old and a new export on one table, by a `target` that suits both.

    One of them, the leader, reads the table, and its requests carry the other's inputs along.
    """

    def __init__(self, old: Export, new: Export) -> None:
        self.exports = old, new
        self.target = common_target(old, new)
        self._takes_sequences = [
            bool(export.schema.framing.example_shape) for export in self.exports
        ]
        if (
            all(self._takes_sequences)
            and old.schema.ordering_columns != new.schema.ordering_columns
        ):
            raise InputError("the models differ in --time_column or --group_column. Train alike.")
        if not old.schema.framing.agrees_with(new.schema.framing):
            raise InputError(
                "the models link a related table of one name in different ways. Train alike, or "
                "give it another name."
            )
        self._new_leads = _priority_as_reader(new) >= _priority_as_reader(old)

    def scored(self, data: Data, options: ReadOptions) -> Iterator[list[Scored]]:
        """Yield the old export's scored rows and the new one's, batch by batch.

        Rows that are not independent share a number in `row_facts["units"]`. Each export also
        gets hashes of the rows in `row_facts["fingerprints"]`. They are computed as they were for
        its own training rows, so that it can recognise those.
        """
        old, new = self.exports
        leader, other = (new, old) if self._new_leads else (old, new)
        weights = [export.schema.with_role("weight") for export in self.exports]
        if len({column.name if column else None for column in weights}) > 1:
            notice(f"the models differ in --weight_column. Rows are weighed as by {leader.path}.")
        group_columns = names_in(new.summary.group_column or old.summary.group_column)
        query = Query(
            options,
            leader.head.outputs.width,
            self.target,
            other_schema=other.schema,
            group_columns=() if any(self._takes_sequences) else group_columns,
        )
        return leader.framing.map_requests(data, query, self._scored_by_both)

    def _scored_by_both(self, request: Request) -> list[Scored]:
        """Score one batch of the leader's by the old export, and by the new one."""
        assert request.other
        requests = (request.other, request) if self._new_leads else (request, request.other)
        labels = request.facts["labels"]
        units = {"units": request.facts["units"]} if "units" in request.facts else {}
        both = []
        for export, export_request in zip(self.exports, requests, strict=True):
            export_labels = labels_in_order_of(labels, export.target, self.target)
            scored = scored_request(
                export, export_request, request.facts | {"labels": export_labels}
            )
            scored = in_common_terms(scored, export.schema, export.target, self.target)
            row_facts = (
                scored.row_facts | units | {"fingerprints": export_request.facts["fingerprints"]}
            )
            both.append(replace(scored, labels=labels, row_facts=row_facts))
        return both


def _priority_as_reader(export: Export) -> tuple[tuple[int, ...], bool]:
    """Return a key that is larger for the export that should read the table for both.

    That is the one whose instances need more rows. In a tie, it is one that was trained on a file
    without a header, since it can name the columns of such a file.
    """
    framing = export.schema.framing
    return framing.example_shape if framing.answers_rows else (), export.schema.headerless
