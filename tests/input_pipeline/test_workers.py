import os
import subprocess
import sys
from functools import partial

import pytest

from input_pipeline.options import ReadOptions
from input_pipeline.reading.workers import run_in_order
from utils.errors import InputError


def fail(message):
    raise InputError(message)


def test_the_first_of_several_faulty_blocks_is_reported():
    tasks = [partial(fail, f"block {number}") for number in range(200)]
    with pytest.raises(InputError, match=r"^block 0$"):
        list(run_in_order(tasks, ReadOptions()))


@pytest.mark.parametrize(("first", "message"), [(int, "cutting"), (partial(fail, "row"), "row")])
def test_a_fault_in_cutting_the_file_comes_after_those_of_earlier_blocks(first, message):
    def tasks():
        yield first
        fail("cutting")

    with pytest.raises(InputError, match=message):
        list(run_in_order(tasks(), ReadOptions()))


def test_reading_imports_no_heavy_library():
    script = "import sys, input_pipeline.reading.table; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dask", "distributed", "pandas", "scipy", "sklearn"} & set(loaded)


def test_a_scheduler_without_dask_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install 'dask\[distributed\]'"):
        list(run_in_order([int], ReadOptions(dask_scheduler="tcp://127.0.0.1:1")))


@pytest.mark.slow
def test_a_block_that_kills_its_workers_is_read_here(cluster):
    client, _, _ = cluster
    client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    here = os.getpid()
    tasks = [lambda: "read" if os.getpid() == here else os._exit(1)]
    options = ReadOptions(dask_scheduler=client.scheduler.address)
    assert list(run_in_order(tasks, options)) == ["read"]
