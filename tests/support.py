"""Tables with known rules, and short ways to train on them."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.metadata import distribution
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
from packaging.requirements import Requirement

from tests.forked import Forked
from trainer.fitting.outcome import fold_data
from trainer.fitting.search.ensemble import Ensemble
from trainer.job.options import TrainOptions
from trainer.loading.data import load_data
from utils.stopwatch import Stopwatch

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "tabkiln"]
EXAMPLE = f"{ROOT}/examples/custom_model.py:build"
TARGETS = ["churn", "tier", "amount"]


def mixed(rows=400, seed=0):
    """A column of every kind, with gaps. Each target follows `size`, `colour` and `note`."""
    random = np.random.default_rng(seed)
    size = random.normal(50, 10, rows).round(2)
    colour = random.choice(["red", "green", 'dark, "blue"'], rows)
    angry = random.random(rows) < 0.3
    words = random.choice(["the", "order", "came", "late", "today", "box", "was", "big"], (rows, 5))
    signal = (size - 50) / 10 + 1.5 * (colour == "red") + 2 * angry - 1
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 9000, rows), "h")
    return pd.DataFrame(
        {
            "ticket": [f"T{seed}-{row}" for row in range(rows)],
            "size [cm]": size,
            "colour": colour,
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 70, rows)),
            "shop": [f"s{number}" for number in random.integers(0, 90, rows)],
            "seen": days.strftime("%Y-%m-%d %H:%M"),
            "note": [
                " ".join(some) + " refund" * int(a) for some, a in zip(words, angry, strict=True)
            ],
            "churn": np.where(signal > 0, "yes", "no"),
            "tier": np.array(["low", "mid, ß", "top"])[np.digitize(signal, [-0.7, 0.8])],
            "amount": (1000 + 100 * signal + random.normal(0, 5, rows)).round(1),
        }
    )


def for_target(frame, target):
    return frame.drop(columns=[name for name in TARGETS if name != target])


def line(rows=300, seed=0):
    """y = 3a - 2b + 1, and whether that is above 1."""
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(y=3 * frame.a - 2 * frame.b + 1).round(6)


def signs(rows=300, seed=0):
    frame = line(rows, seed)
    return frame.assign(y=np.where(frame.y > 1, "yes", "no"))


def many_levels(rows, levels, seed=0):
    """Each shop has an effect and a slope of its own. The noise is 1."""
    effects, slopes = np.random.default_rng(7).normal(size=(2, levels))
    random = np.random.default_rng(seed)
    shop, (a, noise) = random.integers(levels, size=rows), random.normal(size=(2, rows))
    y = effects[shop] + slopes[shop] * a + noise
    return pd.DataFrame({"shop": [f"s{each}" for each in shop], "a": a, "y": y}).round(4)


def loaded(source, **flags):
    """A job's data, read and split."""
    return load_data(TrainOptions.parse({"target_var": "y"} | flags), source, None, Stopwatch())


def fold_data_of(source, **flags):
    return fold_data(loaded(source, **flags))


def saved(frame, path):
    frame.to_csv(path, index=False)
    return str(path)


def stored(path):
    return json.loads(Path(path).read_text())


def process(*arguments, **keywords):
    """The real command in a new interpreter. `Forked` is much quicker, where it will do."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **keywords)


def built_sdist():
    """From a copy of the checkout, which the build would otherwise litter."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "jobs", "dist", "build")
    shutil.copytree(ROOT, "source", ignore=ignored)
    build = "from setuptools import build_meta; build_meta.build_sdist('../dist')"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    (sdist,) = Path("dist").iterdir()
    return sdist


def choose_all(trials, *_):
    """In place of selection, so that an ensemble holds every candidate, and the constant."""
    return Ensemble(list(trials), {each.number: 1 / len(trials) for each in trials}, 1.0)


def only(requirements, folder):
    """Variables with which `python -S` finds these installed packages, theirs, and no others."""
    folder.mkdir()
    wanted, seen = [Requirement(each) for each in requirements], set()
    while wanted:
        if (key := ((need := wanted.pop()).name, frozenset(need.extras))) in seen:
            continue
        seen.add(key)
        package, extras = distribution(need.name), [{"extra": x} for x in need.extras or [""]]
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / name).exists():
                (folder / name).symlink_to(package.locate_file(name))
        needs = map(Requirement, package.requires or [])
        wanted += [x for x in needs if not x.marker or any(map(x.marker.evaluate, extras))]
    return os.environ | {"PYTHONPATH": str(folder)}


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def server(*arguments, interpreter=None, **variables):
    """The real server on a free port of loopback, and a client for it.

    The client has the server's `process` and its `log`. `interpreter` is the command of a new
    Python to run it in, which is slower to start.
    """
    words = ["serve", *map(str, arguments), "--host", "127.0.0.1", "--port", "0"]
    if interpreter:
        command, environment = [*interpreter, "-m", "tabkiln", *words], os.environ | variables
        running = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
        log = running.stderr
    else:
        running = Forked(*words, variables=variables)
        log = running.output
    with running:
        try:
            line = log.readline()
            address = re.search(r"http://[\d.:]+", line)
            assert address, line
            with httpx.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                client.process, client.log = running, log
                yield client
        finally:
            running.kill()


def shops(days=150, count=6, seed=0):
    """Daily sales with a week, promotions and closed days, in shops of very different sizes.

    `usual` is what they would be without their 3% of noise.
    """
    random, index = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=days)
    rows = pd.MultiIndex.from_product([range(1, count + 1), index], names=["shop", "day"])
    frame = rows.to_frame(index=False)
    promo, opened = random.random((2, len(frame))) < [[0.3], [0.9]]
    week = 1 + 0.4 * np.sin(2 * np.pi * (frame.day.dt.day_of_week + frame.shop) / 7)
    usual = 10.0**frame.shop * week * (1 + 0.5 * promo) * opened
    return frame.assign(
        region=np.where(frame.shop % 2, "north", "south"),
        promo=np.where(promo, "yes", "no"),
        open=opened * 1,
        visits=random.integers(100, size=len(frame)),
        usual=usual,
        y=(usual * random.normal(1, 0.03, len(frame))).round(3),
    )


def forecasting(**flags):
    return {"task_type": "forecasting", "time_column": "day", "horizon": 7} | flags
