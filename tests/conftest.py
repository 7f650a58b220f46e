import gc
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.table import Table
from input_pipeline.values import Values
from tests import shortcuts
from tests.forked import Forked
from tests.support import free_ports
from tests.trainer import vertex_server
from trainer.commands.main import main
from trainer.export.description import ExportDescription
from trainer.export.publish import export_model
from trainer.export.summary import TrainingSummary
from trainer.export.versions import MARKER, SUMMARY_FILE
from trainer.job.folder import JobFolder
from trainer.job.options import TrainOptions
from trainer.job.run import Run
from trainer.loading.data import load_data
from trainer.scoring.drift import summarise_predictions
from utils.stopwatch import Stopwatch

gc.set_threshold(200_000)  # As the command does. Tracing graphs is then much quicker.
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# Importing an older MLflow would close all log handlers, and with them the stream of pytest.
os.environ["MLFLOW_CONFIGURE_LOGGING"] = "false"
# On a machine of Google's, gcsfs would ask the metadata server even when it uses an emulator.
os.environ["NO_GCE_CHECK"] = "true"

# What whole folders do in full.
_IN_FULL = {
    "tests/release/": {"folds"},  # A stored search has eight.
    "tests/input_pipeline/": {"folds", "threads"},
    "tests/utils/": {"threads"},
}
_LONG_FILES = ("tests/test_manual.py", "tests/release/", "tests/trainer/", "tests/models/")


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_collection_finish():
    gc.freeze()  # The libraries' objects are then left out of every garbage collection.


def pytest_collection_modifyitems(items):
    """Start with the long files, so that the short ones even out the workers' ends."""
    items.sort(key=lambda item: not item.nodeid.startswith(_LONG_FILES))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Take the shortcuts before any fixture is set up, whatever its scope."""
    in_full = {name for mark in item.iter_markers("in_full") for name in mark.args}
    for path, names in _IN_FULL.items():
        if item.nodeid.startswith(path):
            in_full |= names
    shortcuts.take_all_but(in_full)


@pytest.fixture
def command(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def tiny_trees():
    with ExitStack() as stack:
        shortcuts.grow_tiny_trees(stack)
        yield


@dataclass
class Fitted:
    outcome: object
    data: object
    options: TrainOptions
    folder: JobFolder

    def predict(self, frame, windows=None):
        """The trained model's own estimates, with no export. `windows` has each one's rows."""

        return self.answers(frame, windows)[self.outcome.model.head.outputs.estimates_name]

    def answers(self, frame, windows=None):
        model = self.outcome.model
        blocks = Table(frame, self.options).map(lambda x: BlockReader(x, model.schema).values())
        values = Values.joined(list(blocks))
        return model.answers(ARRAYS, values if windows is None else values.take(windows.ravel()))

    @property
    def description(self):
        options, model = self.options, self.outcome.model
        target, default = (
            model.head.calibrated_target(self.data.target),
            options.export_format.lower(),
        )
        return ExportDescription(model.schema, target, options.name, default, {})

    def export(self):
        """Export the model in both forms, and return the version's path."""
        block, folder = self.data.sample, self.folder.exports
        with shortcuts.in_full("saved_model"):
            version, _ = export_model(self.outcome.model, self.description, block, folder)
        return f"{folder}/{version}"

    def runnable(self):
        """A folder that scores with the model, at a tenth of the cost of an export."""
        from trainer.export.writing import write_onnx

        folder, model = Path(self.folder.file("runnable")), self.outcome.model
        self.description.write(str(folder))
        (folder / MARKER).touch()
        rows = self.outcome.held_out.values.take(np.arange(1)).source_rows()
        write_onnx(model, self.description, model.answers(ARRAYS, rows), folder)
        usual = summarise_predictions(model.head, self.outcome.answers, self.outcome.scored)
        guides = self.options.model_dump(include={"time_column", "group_column"})
        guides["learned_rows"] = self.data.learned_rows
        TrainingSummary(predictions=usual, **guides).write(str(folder / SUMMARY_FILE))
        return str(folder)


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    """Trains without exporting, which is quicker."""
    numbers = count()

    def train(source, eval_source=None, **flags):
        from trainer.pipeline import train_model

        job_dir = tmp_path_factory.mktemp(f"job{next(numbers)}")
        options = TrainOptions.parse({"target_var": "y", "job_dir": job_dir} | flags)
        with ExitStack() as stack:
            run = Run(JobFolder(options), Stopwatch())
            run.folder.open(stack)
            data = load_data(options, source, eval_source, run.clock)
            run.folder.begin(data.facts, data.schema)
            return Fitted(train_model(data, run), data, options, run.folder)

    return train


@pytest.fixture
def emulator(monkeypatch):
    """What the storage emulator holds."""
    from gcp_storage_emulator.server import create_server

    (port,) = free_ports(1)
    server = create_server("127.0.0.1", port, in_memory=True, default_bucket="kiln")
    server.start()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    yield server._storage
    server.stop()


@pytest.fixture
def bucket(emulator):
    return "gs://kiln"


@pytest.fixture
def vertex(monkeypatch, emulator):
    """The stand-in for Vertex AI, beside a bucket in its region."""
    monkeypatch.setattr("trainer.vertex.jobs.POLL_SECONDS", [0])
    monkeypatch.setattr("trainer.vertex.service._FIRST_PAUSE", 0.01)
    emulator.buckets["kiln"]["location"] = "EUROPE-WEST4"
    with vertex_server.running() as stand_in:
        yield stand_in


@pytest.fixture
def cluster():
    """A client, two worker processes, and the function that starts more."""
    from distributed import Client

    address = os.path.abspath("scheduler.json")
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", address]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", os.getcwd(), *shared]
    same_shortcuts = partial(shortcuts.take_all_but, shortcuts.not_taken())
    with ExitStack() as stack:

        def start_worker(source=None):
            """`source` is a folder of other code, which only a new interpreter would import."""
            if source is None:
                process = Forked(*worker, module="dask", log=os.devnull, before=same_shortcuts)
                return stack.enter_context(process)
            command = [sys.executable, "-m", "dask", *worker]
            process = subprocess.Popen(command, cwd=source, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = ["scheduler", "--port", "0", *shared]
        stack.enter_context(Forked(*scheduler, module="dask", log=os.devnull))
        workers = [start_worker() for _ in range(2)]
        client = stack.enter_context(Client(scheduler_file=address, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client, workers, start_worker
