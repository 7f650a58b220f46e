"""Reading a BigQuery table through the Storage Read API."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource
from input_pipeline.reading.formats.frames import spooled, table_batches
from utils.errors import InputError, require_extra

_EMULATOR = "BIGQUERY_STORAGE_EMULATOR_HOST"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_RETRY_SECONDS = 30  # The client's own default is 600.
# gRPC reports a login that could not be renewed as "unavailable", with such words.
_FAILED_LOGIN = "metadata from plugin|invalid_grant|Reauthentication"


class BigQueryTable(TypedSource):
    """A BigQuery table, of which only the needed columns are read, since each is billed.

    The other columns are there, with every cell missing. A job reads its rows several times, so
    one snapshot of them is kept in a temporary file. `expected` says which columns are needed, and
    which the user has dropped.
    """

    def __init__(self, address: str, options: ReadOptions, expected: Expected) -> None:
        parts = re.fullmatch(r"bq://([^/]+)[.:]([^./:]+)\.([^./:]+)", address)
        if not parts:
            raise InputError(f"{address}: write bq://PROJECT.DATASET.TABLE.")
        require_extra(f"{address} is a BigQuery table", "google.cloud.bigquery_storage", "bigquery")
        super().__init__(address, options, expected)
        self._project = parts[1]
        self._table = "projects/{}/datasets/{}/tables/{}".format(*parts.groups())
        with self._client() as client:
            self._schema = _schema_of(self._session(client, []))
        self._select(expected.needed(self._schema.names))

    def include(self, names: Collection[str]) -> None:
        """Read these columns too, unless they are dropped. `a.b` selects the whole record `a`."""
        wanted = {name.partition(".")[0] for name in names}
        wanted -= self._expected.dropped_among(self._schema.names)
        if wanted.intersection(self._schema.names).difference(self._selected):
            self._select({*self._selected, *wanted})

    def _select(self, names: Collection[str]) -> None:
        """Read these columns from now on, which takes a new snapshot."""
        # To select no column would mean to select all.
        self._selected = [x for x in self._schema.names if x in names] or self._schema.names[:1]
        self._snapshot: pa.Table | None = None
        # A column that is not read is declared as text, whatever its type in BigQuery.
        fields = (x if x.name in self._selected else x.with_type(pa.string()) for x in self._schema)
        self._find_columns_in(pa.schema(fields))

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        """Yield batches as lists of (name, Arrow array). The first call downloads the table."""
        if self._snapshot is None:
            self._snapshot = self._download()
        for columns in table_batches(self._snapshot, batch_rows):
            read, unread = dict(columns), pa.nulls(len(columns[0][1]), pa.string())
            yield [(name, read.get(name, unread)) for name in self._schema.names]

    def _download(self) -> pa.Table:
        """Download the selected columns, as an Arrow table that a temporary file backs."""
        with self._client() as client:
            session = self._session(client, self._selected)
            schema = _schema_of(session)
            replies = (x for stream in session.streams for x in client.read_rows(stream.name))
            buffers = (pa.py_buffer(x.arrow_record_batch.serialized_record_batch) for x in replies)
            return spooled(schema, (pa.ipc.read_record_batch(x, schema) for x in buffers))

    def _session(self, client: Any, columns: Sequence[str]) -> Any:
        """Open a read session of one stream, which costs nothing until its rows are read.

        It covers these `columns`, or all columns if the list is empty.
        """
        from google.api_core.exceptions import DeadlineExceeded, ServiceUnavailable
        from google.api_core.retry import Retry
        from google.cloud.bigquery_storage import types

        def is_worth_retrying(error: Exception) -> bool:
            is_transient = isinstance(error, DeadlineExceeded | ServiceUnavailable)
            return is_transient and not re.search(_FAILED_LOGIN, str(error))

        wanted = types.ReadSession(
            table=self._table,
            data_format=types.DataFormat.ARROW,
            read_options=types.ReadSession.TableReadOptions(selected_fields=columns),
        )
        return client.create_read_session(
            parent=f"projects/{os.environ.get('GOOGLE_CLOUD_PROJECT') or self._project}",
            read_session=wanted,
            max_stream_count=1,
            retry=Retry(is_worth_retrying, initial=0.1, timeout=_RETRY_SECONDS),
        )

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """Open a connection whose failures name the table and the fix."""
        from google.api_core import exceptions
        from google.auth.exceptions import GoogleAuthError, TransportError

        try:
            with _new_client() as client:
                yield client
        except (exceptions.BadRequest, exceptions.Forbidden, exceptions.NotFound) as error:
            raise InputError(
                f"cannot read {self.name}: {error.message.rstrip('.')}. Name a table, not a view, "
                "that you may read."
            ) from error
        except (exceptions.GoogleAPIError, GoogleAuthError) as error:
            is_login = isinstance(error, GoogleAuthError | exceptions.Unauthorized)
            is_login |= bool(re.search(_FAILED_LOGIN, str(error)))
            if isinstance(error, TransportError) or not is_login:
                raise OSError(f"{self.name}: {error}") from error
            raise InputError(
                f"cannot read {self.name}: there are no credentials, or the login has expired. "
                "Run 'gcloud auth application-default login'."
            ) from error


def _new_client() -> Any:
    """Connect to the emulator if its variable is set, and else with the default credentials."""
    import google.auth
    import grpc
    from google.auth.transport.requests import Request
    from google.cloud.bigquery_storage import BigQueryReadClient
    from google.cloud.bigquery_storage_v1.services.big_query_read import transports

    if host := os.environ.get(_EMULATOR):
        channel = grpc.insecure_channel(host)
        return BigQueryReadClient(transport=transports.BigQueryReadGrpcTransport(channel=channel))
    credentials, _ = google.auth.default(scopes=[_SCOPE])
    credentials.refresh(Request())  # Here an expired login fails at once, and as what it is.
    return BigQueryReadClient(credentials=credentials)


def _schema_of(session: Any) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
