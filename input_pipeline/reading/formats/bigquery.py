"""A BigQuery table, through the Storage Read API."""

import os
import re

import pyarrow as pa

from input_pipeline.reading.formats.frames import spooled
from utils.errors import InputError, require_extra

_EMULATOR = "BIGQUERY_STORAGE_EMULATOR_HOST"


def downloaded(address: str) -> pa.Table:
    """One snapshot, in one stream. A job reads its rows several times, so they are kept on disk."""
    if not (parts := re.fullmatch(r"bq://([^/]+)[.:]([^./:]+)\.([^./:]+)", address)):
        raise InputError(f"{address}: write bq://PROJECT.DATASET.TABLE.")
    require_extra(f"{address} is a BigQuery table", "google.cloud.bigquery_storage", "bigquery")
    import grpc
    from google.api_core.exceptions import BadRequest, Forbidden, GoogleAPIError, NotFound
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.bigquery_storage import BigQueryReadClient, types
    from google.cloud.bigquery_storage_v1.services.big_query_read import transports

    project, dataset, table = parts.groups()
    wanted = types.ReadSession(
        table=f"projects/{project}/datasets/{dataset}/tables/{table}",
        data_format=types.DataFormat.ARROW,
    )
    payer, transport = os.environ.get("GOOGLE_CLOUD_PROJECT") or project, None
    if host := os.environ.get(_EMULATOR):
        transport = transports.BigQueryReadGrpcTransport(channel=grpc.insecure_channel(host))
    try:
        with BigQueryReadClient(transport=transport) as client:
            session = client.create_read_session(
                parent=f"projects/{payer}", read_session=wanted, max_stream_count=1
            )
            schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
            answers = (x for stream in session.streams for x in client.read_rows(stream.name))
            batches = (pa.py_buffer(x.arrow_record_batch.serialized_record_batch) for x in answers)
            return spooled(schema, (pa.ipc.read_record_batch(x, schema) for x in batches))
    except GoogleAuthError as error:
        raise InputError(
            f"cannot read {address} without credentials. Run 'gcloud auth application-default "
            "login'."
        ) from error
    except (BadRequest, Forbidden, NotFound) as error:
        raise InputError(
            f"cannot read {address}: {error.message.rstrip('.')}. Name a table, not a view, that "
            "you may read."
        ) from error
    except GoogleAPIError as error:
        raise OSError(f"{address}: {error}") from error
