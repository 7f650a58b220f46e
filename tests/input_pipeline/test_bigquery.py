"""What is asked of BigQuery's Storage Read API, as a stand-in on loopback sees it."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pyarrow as pa
import pytest
from google.cloud.bigquery_storage import types

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Table
from tests.input_pipeline.tables import cells, profiled, to_predict
from utils.errors import InputError

ADDRESS = "bq://kiln.shop.rows"
ROWS = pa.table({"id": [7, 8], "x": [1.5, 2.5], "essay": ["long", "longer"], "y": [0, 1]})


class Service:
    """`billed` has the columns of each stream that was read. A `fault` fails every session."""

    def __init__(self):
        self.billed, self.sessions, self.fault = [], 0, None

    def create_session(self, request, context):
        self.sessions += 1
        if self.fault:
            context.abort(*self.fault)
        names = list(request.read_session.read_options.selected_fields) or ROWS.column_names
        return types.ReadSession(
            arrow_schema={"serialized_schema": ROWS.select(names).schema.serialize().to_pybytes()},
            streams=[{"name": ",".join(names)}],
        )

    def read_rows(self, request, _):
        self.billed.append(request.read_stream.split(","))
        batch = ROWS.select(self.billed[-1]).to_batches()[0].serialize().to_pybytes()
        yield types.ReadRowsResponse(arrow_record_batch={"serialized_record_batch": batch})


@pytest.fixture
def service(monkeypatch):
    service = Service()
    methods = {
        "CreateReadSession": grpc.unary_unary_rpc_method_handler(
            service.create_session,
            types.CreateReadSessionRequest.deserialize,
            types.ReadSession.serialize,
        ),
        "ReadRows": grpc.unary_stream_rpc_method_handler(
            service.read_rows, types.ReadRowsRequest.deserialize, types.ReadRowsResponse.serialize
        ),
    }
    name = "google.cloud.bigquery.storage.v1.BigQueryRead"
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(name, methods)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    monkeypatch.setenv("BIGQUERY_STORAGE_EMULATOR_HOST", f"127.0.0.1:{port}")
    server.start()
    yield service
    server.stop(None)


def test_training_reads_the_columns_that_are_not_dropped_once(service):
    assert profiled(ADDRESS, {"to_drop": "essay id"}).schema.named("x").mean == 2
    assert service.billed == [["x", "y"]]


def test_prediction_reads_the_models_inputs_and_the_columns_to_keep(service):
    assert cells(ADDRESS, to_predict("X"))["X"] == ["1.5", "2.5"]
    table = Table(ADDRESS, ReadOptions(), to_predict("x"))
    table.require(["id"], "to keep")
    assert table.first_block().columns["id"].by_row().to_pylist() == ["7", "8"]
    assert service.billed == [["x"], ["id", "x"]]


@pytest.mark.parametrize(
    "fault",
    [
        (grpc.StatusCode.UNAVAILABLE, "Getting metadata from plugin failed: invalid_grant"),
        (grpc.StatusCode.UNAUTHENTICATED, "Request had invalid authentication credentials"),
    ],
)
def test_an_expired_login_is_not_tried_again(service, fault):
    service.fault = fault
    with pytest.raises(InputError, match=r"login has expired.*gcloud auth"):
        cells(ADDRESS)
    assert service.sessions == 1
