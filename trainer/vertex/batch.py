"""`tabkiln vertex batch`: a batch prediction job, whose rows reach the model by column name.

Vertex AI reads a BigQuery table, or JSON lines in a bucket, by itself. Any other table is read here
and uploaded as JSON lines, one *instance* (as Vertex AI calls a row) on each.
"""

import json
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from input_pipeline.options import ReadOptions
from input_pipeline.reading.paths import expand, is_bigquery
from input_pipeline.requests.request import Request
from input_pipeline.schema import Schema
from trainer.export.opening import open_export
from trainer.scoring.batch import map_rows
from trainer.scoring.writers import json_values
from trainer.vertex import placement, requests
from trainer.vertex.options import BatchOptions
from trainer.vertex.registration import resolve_model
from trainer.vertex.requests import Json
from trainer.vertex.staging import Staging, is_here
from utils import storage
from utils.errors import InputError
from utils.log import notice

if TYPE_CHECKING:
    from trainer.vertex.service import Service

_INSTANCES = "instances.jsonl"
_CELL_FLAGS = ("na_values", "decimal", "date_format")  # Ignoring one would change the answers.


def submit(
    model_argument: str, paths: list[str], options: BatchOptions
) -> tuple["Service", Json] | None:
    """Create the job, and return the connection to Vertex AI and the job's resource.

    `model_argument` names an export, a job's folder or a registered model, and `paths` the rows to
    predict for. A dry run prints the requests instead, and returns None.
    """
    model = resolve_model(model_argument, options)
    direct = _can_vertex_read(paths)
    expand([path for path in paths if is_here(path)])  # Refuses a local path with nothing at it.
    if options.max_replicas not in (None, options.replicas):
        raise InputError(
            "a batch job does not scale, so --max_replicas would do nothing. For that many "
            f"machines, pass --replicas {options.max_replicas} in its place."
        )
    if direct:
        _check_reading_flags(options)
    if is_bigquery(paths[0]) and direct and options.bucket and not model.needs_bucket:
        notice("--bucket has no effect, since nothing is uploaded and the answers go to BigQuery.")
    inputs = paths if direct else [storage.join(options.folder, _INSTANCES)]
    request = requests.batch_job(options, model.name, inputs)
    if options.dry_run:
        print(json.dumps(model.requests | {"createBatchPredictionJob": request}, indent=1))
        return None

    from trainer.vertex.service import connect

    service = connect(options)
    if options.bucket and not model.needs_bucket:  # Uploading a model checks the bucket too.
        placement.check_bucket(options.folder, options, used=not direct)
    with tempfile.TemporaryDirectory() as folder:
        staging = Staging("" if direct else options.folder)
        if not direct:
            local = storage.join(folder, _INSTANCES)
            _write_instances(model.export_path(service), paths, options, local)
            staging.add(local, _INSTANCES)
        with staging.uploaded():
            name = model.register(service)
            print(f"model: {name}", flush=True)
            return service, service.create_job(requests.batch_job(options, name, inputs))


def _check_reading_flags(options: BatchOptions) -> None:
    """Refuse or warn of flags for reading, which do not reach rows that Vertex AI reads itself."""
    for flag in sorted(options.model_fields_set & {"keep_columns", *ReadOptions.model_fields}):
        if flag in _CELL_FLAGS:
            raise InputError(
                f"--{flag} cannot apply, since Vertex AI reads these rows itself. Leave it out, "
                "or give the rows as CSV, Parquet or a local file, which are read here."
            )
        notice(f"--{flag} has no effect, since Vertex AI reads these rows itself.")


def _can_vertex_read(paths: Sequence[str]) -> bool:
    """Tell whether Vertex AI can read these rows itself, and send them as JSON objects."""
    if len(paths) == 1 and is_bigquery(paths[0]):
        return True
    return all(path.startswith("gs://") and path.endswith(".jsonl") for path in paths)


def _write_instances(model: str, paths: list[str], options: BatchOptions, output: str) -> None:
    """Write the rows as JSON lines, after reading them as `predict` would for this export."""
    export = open_export(model)
    to_lines = partial(_json_lines, export.schema)
    with storage.writing(output) as file:
        file.writelines(map_rows(export, paths, options, options.keep_columns, to_lines))
        if not file.tell():
            raise InputError(f"{paths[0]} has a header but no rows.")


def _json_lines(schema: Schema, request: Request) -> bytes:
    """Return a JSON line for each of a batch's rows: its `--keep_columns` and its model inputs."""
    columns = {name: cells.to_pylist() for name, cells in request.cells.items()}
    columns |= {x.name: json_values(request.inputs[str(x.alias)]) for x in schema.inputs}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()
