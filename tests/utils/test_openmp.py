import json
import os
import subprocess
import sys
from ctypes.util import find_library

import pytest

from utils.openmp import lightgbm_threads, stop_idle_spinning

VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")
PROGRAM = """
import ctypes, json, os, sys
if sys.argv[1] == "before":
    ctypes.CDLL("libgomp.so.1")
import utils.openmp
threads = len(os.listdir("/proc/self/task"))
import models.learners
ctypes.CDLL("libgomp.so.1")
print(json.dumps(len(os.listdir("/proc/self/task")) - threads))
"""
needs_libgomp = pytest.mark.skipif(
    sys.platform != "linux" or not find_library("gomp"), reason="It is about GNU's runtime."
)


def loading_libgomp(when):
    """Run the program with no OpenMP setting but the one that makes libgomp print its own."""
    variables = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    variables |= {"OMP_DISPLAY_ENV": "verbose"}
    command = [sys.executable, "-c", PROGRAM, when]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True)


@needs_libgomp
def test_a_runtime_that_loads_after_the_learners_never_spins():
    ran = loading_libgomp("after")
    assert "GOMP_SPINCOUNT = '0'" in ran.stderr
    assert json.loads(ran.stdout) == 0


@needs_libgomp
def test_a_runtime_that_was_loaded_before_gets_more_threads_than_processors():
    assert json.loads(loading_libgomp("before").stdout) > os.cpu_count()


@pytest.mark.parametrize(
    ("name", "value"), [("OMP_WAIT_POLICY", "active"), ("GOMP_SPINCOUNT", "9")]
)
def test_a_users_own_policy_stays(monkeypatch, name, value):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv(name, value)
    stop_idle_spinning()
    assert {x: os.environ[x] for x in VARIABLES if x in os.environ} == {name: value}


@pytest.mark.parametrize(
    ("cells", "leaves", "cores", "threads"),
    [(200_000, 40, 8, 1), (12_000_000, 40, 8, 3), (12_000_000, 4, 8, 8), (12_000_000, 4, 0, 1)],
)
def test_only_a_large_table_gets_several_threads(cells, leaves, cores, threads):
    assert lightgbm_threads(cells, leaves, cores) == threads
