"""Two exports' answers for the same rows, in the same terms."""

from collections.abc import Iterator
from dataclasses import replace

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import Query, Request
from trainer.export.export import Export
from trainer.scoring.common_target import aligned, common_target, own_labels
from trainer.scoring.evaluation import scored_request
from utils.errors import InputError
from utils.log import notice
from utils.metrics import Scored


class Pairing:
    """Scores an old and a new export on one table, by a `target` that suits both.

    One of them, the leader, reads the table, and its requests carry the other's inputs along.
    """

    def __init__(self, old: Export, new: Export) -> None:
        self.exports, self.target = (old, new), common_target(old, new)
        self._ordered = [bool(export.schema.framing.example_shape) for export in self.exports]
        if all(self._ordered) and old.schema.ordering_columns != new.schema.ordering_columns:
            raise InputError("the models differ in --time_column or --group_column. Train alike.")
        self._new_leads = _claim_to_lead(new) >= _claim_to_lead(old)

    def scored(self, data: Data, options: ReadOptions) -> Iterator[list[Scored]]:
        """Yield the old export's scored rows and the new one's, batch by batch.

        Rows that are not independent share a number in `row_facts["units"]`. Each export has
        the rows' `row_facts["fingerprints"]` as its own sketch of training rows would.
        """
        old, new = self.exports
        leader, other = (new, old) if self._new_leads else (old, new)
        weights = [export.schema.with_role("weight") for export in self.exports]
        if len({column.name if column else None for column in weights}) > 1:
            notice(f"the models differ in --weight_column. Rows are weighed as by {leader.path}.")
        group_column = new.summary.group_column or old.summary.group_column
        query = Query(
            options,
            leader.head.outputs.width,
            self.target,
            other_schema=other.schema,
            group_column=None if any(self._ordered) else group_column,
        )
        return leader.framing.map_requests(data, query, self._scored_by_both)

    def _scored_by_both(self, request: Request) -> list[Scored]:
        assert request.other
        requests = (request.other, request) if self._new_leads else (request, request.other)
        labels, weights = request.facts["labels"], request.facts.get("weights")
        units = {"units": request.facts["units"]} if "units" in request.facts else {}
        both = []
        for export, its_request in zip(self.exports, requests, strict=True):
            its_labels = own_labels(labels, export.target, self.target)
            scored = scored_request(export, its_request, its_labels, weights)
            scored = aligned(scored, export.schema, export.target, self.target)
            about = scored.row_facts | units | {"fingerprints": its_request.facts["fingerprints"]}
            both.append(replace(scored, labels=labels, row_facts=about))
        return both


def _claim_to_lead(export: Export) -> tuple[tuple[int, ...], bool]:
    """Rank an export as a reader: by the rows that an instance needs, then by naming columns.

    A model of a headerless file knows the names of its columns.
    """
    framing = export.schema.framing
    return framing.example_shape if framing.answers_rows else (), export.schema.headerless
