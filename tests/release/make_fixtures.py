"""Stores what a release writes and answers, as `format-N.tar.xz` beside this file.

Run it with the released commit, never with a later one. From the root of a checkout:

    git worktree add ../released RELEASED_COMMIT
    PYTHONPATH=$(realpath ../released) python tests/release/make_fixtures.py

N is the `format_version` that the release writes. This is how a later format version gets its
fixtures: the tests run on every archive here, and an archive is never made again once it is
committed. Version 1 is from commit 10c3059, and version 2 from f1d27c8. A new flag needs a value in
`SAMPLES` first.

The archive holds:

    data/            the generated tables
    jobs/            job folders, without their reports and logs
    answers/         each finished job's predictions and explanations
    wrappers.pickle  a fitted `TabularClassifier` and `TabularRegressor`
    models.pickle    a trained `Estimator`, and a model from `load`
    stored.json      each job's command, and the other answers
    interface.json   the manual's Python examples, and every command's flags
"""

import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import tabkiln

HERE = Path(__file__).resolve().parent
RELEASE = Path(tabkiln.__file__).resolve().parent.parent

# Short runs, so that another CPU's rounding has no time to grow.
LOOP = "--train_steps 60 --batch_size 32 --save_checkpoints_steps 30 --keep_checkpoint_max 0"
JOBS = {
    "search": (
        "customers",
        "--target_var churn --to_drop tier amount --key_column ticket --max_trials 3",
    ),
    "network": (
        "customers",
        "--target_var tier --to_drop churn amount --group_column household --name dnnclassifier "
        f"--hidden_units 8 --dropout 0.2 --batch_norm --learning_rate 0.01 {LOOP}",
    ),
    "kmeans": (
        "customers",
        "--to_drop churn tier amount --name kmeanscluster --num_clusters 3 --train_steps 30",
    ),
    "window": (
        "sensors",
        "--target_var load --time_column time --group_column room --window 6 --horizon 2 "
        f"--name mixer --hidden_units 8 --num_layers 1 --dropout 0.1 --learning_rate 0.01 {LOOP}",
    ),
    "several": ("customers", "--target_var churn amount --to_drop tier --max_trials 3"),
    # A smooth rule, so that the ensemble holds the kernel.
    "smooth": ("smooth", "--target_var y --quantiles 0.2 0.8 --max_trials 5"),
    "forecast": (
        "shops",
        "--task_type forecasting --target_var sales --time_column day --group_column shop "
        "--horizon 7 --known_columns promo open --max_trials 2",
    ),
}
# The last checkpoint that the unfinished copy of a job keeps.
INTERRUPTED_AT = {"search": 2, "network": 30, "window": 30, "several": 2, "forecast": 2}
RAISED_TRIALS = 4
# A search would otherwise grow megabytes of trees on these tables, which have little noise.
WITH_FEW_TREES = "import trainer.fitting.search.automl as a; a._USUAL_LATENCY_MS = 0.01\n"
AS_THE_COMMAND = "import runpy; runpy.run_module('tabkiln', run_name='__main__')"

# For each command, arguments that are valid but for an input that is not there. `{port}` is a
# port of the test's own.
VERTEX = "--project kiln --api_endpoint http://127.0.0.1:{port}"
MACHINES = f"{VERTEX} --bucket gs://kiln --image kiln:1 --dry_run"
TRAINING = "--train_csv_path absent --target_var churn"
COMMANDS = {
    "train": TRAINING,
    "demo": "--train_csv_path absent",
    "profile": "absent",
    "predict": "absent data/customers-few.csv",
    "evaluate": "absent data/customers-few.csv",
    "explain": "absent data/customers-few.csv",
    "forecast": "absent data/shops.csv",
    "compare": "absent absent data/customers-few.csv",
    "drift": "absent data/customers-few.csv",
    "prepare": "absent --target_var churn --output copies",
    "serve": "absent --host 127.0.0.1 --port 0",
    "vertex submit": f"{MACHINES} {TRAINING}",
    "vertex tune": f"{MACHINES} {TRAINING} --search_space seed=1,2 --task_type classification",
    "vertex status": f"absent/job {VERTEX}",
    "vertex cancel": f"absent/job {VERTEX}",
    "vertex deploy": f"absent {MACHINES}",
    "vertex batch": f"absent data/customers-few.csv {MACHINES}",
    "vertex undeploy": f"absent/endpoint {VERTEX}",
}
OPTIMIZERS = (
    "adadelta|adagrad|adagradDA|adam|adamw|ftrl|gradientdescent|momentumoptimizer|"
    "proximaladagrad|proximalgradientdesc|rmsprop"
)
FORECAST = "--task_type forecasting --time_column seen --horizon 2"
# What follows each flag: a value, and any flag that it needs. `|` separates alternatives, of which
# `train` gets all and other commands the first.
SAMPLES = {
    "accelerator_count": "2 --accelerator_type NVIDIA_TESLA_T4",
    "accelerator_type": "NVIDIA_TESLA_T4",
    "accumulate_steps": "2",
    "activation_fn": "relu|relu6|leaky_relu|elu|selu|gelu|silu|swish|mish|tanh|sigmoid|softplus|"
    "softsign|linear",
    "api_endpoint": "http://127.0.0.1:{port}",
    "batch_norm": "|True|False",
    "batch_size": "64|128.0",
    "block_size": "1MB|100000",
    "bucket": "gs://kiln/jobs",
    "buffer_size": "10",
    "by": "colour",
    "candidates": "linearclassifier dnnclassifier",
    "class_balance": "none|adjust|reweight|resample",
    "column_name": "data/names.txt",
    "column_names": "data/names.txt",
    "condition": "yes|>50K|-1",
    "config": "data/config.yaml|jobs/search/config.json",
    "dask_scheduler": "tcp://127.0.0.1:{port}",
    "data_type": "\"{'age': 'float', 'household': 'int', 'shop': 'object', 'seen': 'datetime', "
    "'note': 'text', 'ticket': 'ignored'}\"",
    "date_format": "%d/%m/%Y",
    "decimal": ".|,",
    "decreasing": "age",
    "deep_opt": OPTIMIZERS,
    "degree": "3",
    "delimiter": ",|;|tab",
    "display_name": "nightly",
    "distribute_strategy": "mirrored|multi_worker",
    "drop_labels": "maybe unknown",
    "dropout": "0.1",
    "dry_run": "",
    "duplicates": f"sum {FORECAST}|mean {FORECAST}",
    "early_stopping": "False|True",
    "encoding": "utf-8|cp1252",
    "encryption_key": "projects/kiln/locations/us-central1/keyRings/ring/cryptoKeys/key",
    "endpoint": "123",
    "error_costs": "1 5",
    "escape_formulas": "False",
    "eval_csv_path": "data/customers-new.csv",
    "eval_freq": "30",
    "eval_steps": "10|None",
    "eval_times": "5",
    "export_dir": "exports",
    "export_format": "CSV|JSON",
    "exposure_column": "age",
    "fill_gaps": f"zero {FORECAST}|unknown {FORECAST}",
    "frequency": f"D {FORECAST}|h {FORECAST}|2 {FORECAST}",
    "future": "data/shops-new.csv",
    "gcs_path": "|False",
    "group_column": "household",
    "hidden_units": "64|64 32|64,32",
    "horizon": "2 --window 6",
    "host": "127.0.0.1",
    "image": "kiln:2",
    "imbalance_ratio": "0.1 --long_tail step",
    "increasing": "age",
    "interval_level": "0.8",
    "job_dir": "job",
    "json": "",
    "keep_checkpoint_every_n_hours": "2",
    "keep_checkpoint_max": "0",
    "keep_columns": "ticket",
    "keep_labels": "yes no",
    "key_column": "ticket",
    "known_columns": f"colour {FORECAST}",
    "l1": "0.001",
    "l2": "0.001",
    "labels": "team=sales",
    "learning_rate": "0.01",
    "lin_opt": OPTIMIZERS,
    "log_step_count_steps": "50",
    "logging_level": "INFO|DEBUG|WARN|ERROR|FATAL",
    "long_tail": "exp --imbalance_ratio 0.1",
    "lr_rate_decay": "",
    "lr_schedule": "constant|exponential|linear|cosine",
    "machine_type": "n1-standard-8",
    "max_latency_ms": "5",
    "max_replicas": "3",
    "max_request_size": "50MB",
    "max_trials": "3",
    "memory_limit": "2GB",
    "metric": "log_loss|accuracy|balanced_accuracy|f1|auc|average_precision|rmse|mae|r2|rmsle|"
    "inertia --name kmeanscluster",
    "min_precision": "0.8",
    "min_recall": "0.8",
    "n_classes": "2",
    "na_values": "? unknown|-999",
    "name": "auto|boostedtrees|realmlp|mixer --window 6|kmeanscluster|linearclassifier|"
    "linearregressor|dnnclassifier|dnnregressor|combinedclassifier|combinedregressor|"
    "polynomialclassifier|polynomialregressor|data/model.py:build",
    "network": "projects/123/global/networks/inner",
    "num_clusters": "4",
    "num_epochs": "2.5",
    "num_layers": "3",
    "objective": "squared_error|absolute_error|poisson|gamma|tweedie",
    "on_bad_rows": "skip|error",
    "output": "written.csv",
    "overwrite": "",
    "package": "data/package.tar.gz",
    "parallel_trials": "3",
    "parent_model": "123",
    "patience": "5",
    "poly_opt": OPTIMIZERS,
    "port": "0",
    "project": "other-kiln",
    "quantiles": "0.1 0.5 0.9",
    "reasons": "2",
    "region": "europe-west4",
    "replicas": "2",
    "require": "better",
    "save_checkpoints_secs": "30",
    "save_checkpoints_steps": "100",
    "save_summary_steps": "50",
    "schema": "jobs/search/schema.json",
    "search_space": "learning_rate=0.001:0.1:log num_layers=1:3 activation_fn=relu,tanh "
    "--name dnnclassifier",
    "seed": "7",
    "service_account": "trainer@kiln.example",
    "sheet": "Orders",
    "shot_bounds": "10 50",
    "split_column": "part",
    "spot": "",
    "strict": "",
    "target_var": "tier",
    "task_type": "classification|regression|clustering",
    "test_csv_path": "data/customers-new.csv",
    "time_column": "seen",
    "time_limit": "30",
    "timeout": "600",
    "to_drop": "shop note",
    "traffic_percent": "10 --endpoint 123",
    "train_csv_path": "absent data/customers.csv",
    "train_steps": "100",
    "trials": "4",
    "tweedie_power": "1.2 --objective tweedie",
    "upload_timeout": "10",
    "version_aliases": "candidate",
    "wait": "",
    "warmup_steps": "10",
    "weight_column": "age",
    "window": "6",
    "workers": "2",
}
IN_A_BUCKET = {"job_dir": "gs://kiln/job", "export_dir": "gs://kiln/exports"}
PAGE = {"output": "written.html"}
OWN_SAMPLES = {
    "evaluate": PAGE,
    "compare": PAGE,
    "drift": PAGE,
    "vertex submit": IN_A_BUCKET,
    "vertex tune": IN_A_BUCKET | {"seed": "7 --search_space class_balance=none,adjust"},
}


def customers(rows: int, seed: int) -> pd.DataFrame:
    """A column of every kind, with gaps, and three noisy targets."""
    random = np.random.default_rng(seed)
    size = random.normal(50, 10, rows).round(2)
    colour = random.choice(["red", "grün", 'dark, "blue"'], rows)
    angry = random.random(rows) < 0.3
    words = random.choice(
        ["The", "order", "came", "late,", "today", "box", "was", "ÜBER"], (rows, 6)
    )
    seen = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 9000, rows), "h")
    signal = (size - 50) / 10 + 1.5 * (colour == "red") + 2 * angry + (seen.dayofweek > 4) - 1.4
    signal += random.normal(0, 0.7, rows)
    frame = pd.DataFrame(
        {
            "ticket": [f"T{seed}-{row}" for row in range(rows)],
            "household": 1000 + 50 * seed + random.integers(0, 80, rows),
            "size [cm]": size,
            "colour": colour,
            "age": random.integers(18, 70, rows),
            "shop": [f"s{number}" for number in random.integers(0, 25 + 2 * seed, rows)],
            "seen": seen.strftime("%Y-%m-%d %H:%M"),
            "note": [
                " ".join(some) + " refund!" * int(a) for some, a in zip(words, angry, strict=True)
            ],
            "churn": np.where(signal > 0, "yes", "no"),
            "tier": np.array(["low", "mid, ß", "top"])[np.digitize(signal, [-0.7, 0.8])],
            "amount": (1000 + 100 * signal).round(1),
        }
    )
    for name in ("colour", "age", "shop", "seen", "note"):
        frame[name] = frame[name].mask(random.random(rows) < 0.06)
    return frame


def sensors(hours: int, seed: int) -> pd.DataFrame:
    """Two rooms' hourly readings, interleaved, with gaps."""
    random, rooms = np.random.default_rng(seed), []
    time = pd.date_range(f"2022-0{1 + seed}-01", periods=hours, freq="h")
    for phase, room in enumerate(["north", "south"]):
        heat = np.sin(np.arange(hours) * np.pi / 12 + phase) + random.normal(0, 0.2, hours)
        fan = random.choice(["off", "slow", "fast"], hours)
        load = 20 + 5 * np.roll(heat, 2) + 2 * np.roll(fan == "fast", 3)
        columns = {"time": time, "room": room, "heat": heat, "fan": fan}
        rooms.append(pd.DataFrame(columns | {"load": load + random.normal(0, 0.5, hours)}))
    frame = pd.concat(rooms).sort_values("time", kind="stable", ignore_index=True)
    for name in ("heat", "fan"):
        frame[name] = frame[name].mask(random.random(len(frame)) < 0.05)
    return frame.round({"heat": 3, "load": 2})


def smooth(rows: int, seed: int) -> pd.DataFrame:
    """An amount that is a smooth function of three numbers."""
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, rows))
    y = np.sin(a + b) + np.exp(-(c**2)) + 0.05 * noise
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": y}).round(4)


def shops(days: int) -> pd.DataFrame:
    """Four shops' daily sales, with a weekly season, promotions and closed days."""
    random, index = np.random.default_rng(0), pd.date_range("2024-01-01", periods=days)
    rows = pd.MultiIndex.from_product([range(1, 5), index], names=["shop", "day"])
    frame = rows.to_frame(index=False)
    promo, opened = random.random((2, len(frame))) < [[0.3], [0.9]]
    week = 1 + 0.4 * np.sin(2 * np.pi * (frame.day.dt.day_of_week + frame.shop) / 7)
    sales = 50 * frame.shop * week * (1 + 0.5 * promo) * opened
    return frame.assign(
        region=np.where(frame.shop % 2, "north", "south"),
        promo=np.where(promo, "yes", "no"),
        open=opened.astype(int),
        sales=(sales * random.normal(1, 0.05, len(frame))).round(2),
    )


def write_data() -> None:
    """Each table has rows to train on, new rows to score, and a few of those to explain."""
    Path("data").mkdir()
    new = customers(200, seed=1).astype(object)
    new.loc[1, "size [cm]":"note"] = None
    new.loc[2, "size [cm]":"note"] = [1e6, "mauve", "old", "s999", "soon", "words never seen"]
    sales = shops(107)
    tables = {
        "customers": (customers(300, seed=0), new),
        "sensors": (sensors(150, 0), sensors(30, 1)),
        "smooth": (smooth(200, 0), smooth(50, 1)),
        "shops": (sales[sales.day < "2024-04-10"], sales),
    }
    for name, (training, scored) in tables.items():
        training.to_csv(f"data/{name}.csv", index=False)
        scored.to_csv(f"data/{name}-new.csv", index=False)
        scored[:16].to_csv(f"data/{name}-few.csv", index=False)
    Path("data/names.txt").write_text("\n".join(new.columns))
    Path("data/config.yaml").write_text("batch_size: 64\nna-values: ['?']\n")
    Path("data/package.tar.gz").touch()
    shutil.copy(RELEASE / "examples/custom_model.py", "data/model.py")


def run(*arguments: str) -> str:
    setup = WITH_FEW_TREES if "--job-dir" in arguments else ""
    command = [sys.executable, "-c", setup + AS_THE_COMMAND, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def store_job(name: str) -> dict:
    """Trains a job, and stores its answers and any unfinished copy of it."""
    table, flags = JOBS[name]
    folder, new, few = f"jobs/{name}", f"data/{table}-new.csv", f"data/{table}-few.csv"
    arguments = ["train", "--train_csv_path", f"data/{table}.csv", *flags.split()]
    run(*arguments, "--job-dir", folder)
    if name == "forecast":
        history = f"data/{table}.csv"
        run("forecast", folder, history, "--future", new, "--output", "answers/forecast.csv")
    else:
        run("predict", folder, new, "--output", f"answers/{name}-predict.csv")
        run("explain", folder, few, "--output", f"answers/{name}-explain.csv")
    scores = json.loads(run("evaluate", folder, new, "--json"))
    facts = {"arguments": arguments, "new": new, "few": few, "evaluate": scores}
    if last := INTERRUPTED_AT.get(name):
        shutil.copytree(folder, f"{folder}-unfinished")
        cut_short(Path(f"{folder}-unfinished"), last)
        facts["interrupted_at"] = last
        training = json.loads(Path(folder, "metrics.json").read_text())["training"]
        assert training.get("exported_step", training.get("trials")) > last, "nothing to resume"
    return facts


def cut_short(folder: Path, last: int) -> None:
    """Leaves a job's folder as a kill just after its checkpoint `last` would have."""
    shutil.rmtree(folder / "export")
    (folder / "export").mkdir()
    for file in filter(Path.is_file, list(folder.iterdir())):
        if file.name not in ("config.json", "schema.json"):
            file.unlink()
    for checkpoint in (folder / "checkpoints").iterdir():
        if int(checkpoint.stem.partition("-")[2]) > last:
            checkpoint.unlink()


def store_raised_search(search: dict) -> dict:
    """Stores the answers of an undisturbed search with more trials, but not its folder."""
    arguments = list(search["arguments"])
    arguments[arguments.index("--max_trials") + 1] = str(RAISED_TRIALS)
    run(*arguments, "--job-dir", "raised")
    run("predict", "raised", search["new"], "--output", "answers/raised-predict.csv")
    shutil.rmtree("raised")
    return {"arguments": arguments}


def steps_from(folder: str) -> dict:
    """What a session that is opened on a folder returns over a few steps."""
    rows, losses, rates = pd.read_csv("data/customers.csv"), [], []
    with tabkiln.TrainingSession.open(folder) as session:
        facts = {"eval_before": session.eval_step("data/customers-new.csv")}
        for start in range(0, 160, 32):
            rates.append(session.learning_rate)
            losses.append(session.train_step(rows[start : start + 32]))
            session.optimizer_step()
            session.reset_grad()
            if folder == "jobs/session":
                session.scheduler_step()
        facts["eval_after"] = session.eval_step("data/customers-new.csv")
        if folder == "jobs/session":
            answers = tabkiln.load(session.export_saved_model("exported"))
            answers.predict("data/customers-new.csv").to_csv(
                "answers/session-predict.csv", index=False
            )
            shutil.rmtree("exported")
    return facts | {"losses": losses, "rates": rates}


def store_session() -> None:
    """Saved in the middle of a schedule, and with gradients held."""
    estimator = tabkiln.Estimator(
        target_var="amount",
        to_drop=["churn", "tier"],
        name="combinedregressor",
        hidden_units=8,
        dropout=0.2,
        batch_norm=True,
        job_dir="jobs/session",
    )
    rows = pd.read_csv("data/customers.csv")
    with estimator.session("data/customers.csv") as session:
        session.set_linear_schedule(0.01, warmup_steps=5, total_steps=40)
        for step in range(20):
            session.train_step(rows.sample(32, random_state=step))
            session.optimizer_step()
            session.reset_grad()
            session.scheduler_step()
        session.train_step(rows[-32:])
        session.save_checkpoint()


def store_wrappers() -> dict:
    """The classifier is fitted on a frame with boolean labels, and the regressor on an array."""
    rows, new = pd.read_csv("data/customers.csv"), pd.read_csv("data/customers-new.csv")[3:40]
    columns, numbers = ["size [cm]", "colour", "seen", "note"], ["size [cm]", "age"]
    classifier = tabkiln.TabularClassifier(name="linearclassifier", train_steps=60)
    classifier.fit(rows[columns], rows.churn == "yes")
    regressor = tabkiln.TabularRegressor(name="polynomialregressor", train_steps=60)
    regressor.fit(rows[numbers].to_numpy(), rows.amount.to_numpy())
    Path("wrappers.pickle").write_bytes(pickle.dumps((classifier, regressor)))
    new.to_csv("data/wrappers.csv", index=False)
    new = pd.read_csv("data/wrappers.csv")
    return {
        "columns": columns,
        "numbers": numbers,
        "parameters": classifier.get_params(),
        "classes": classifier.predict(new[columns]).tolist(),
        "probabilities": classifier.predict_proba(new[columns]).tolist(),
        "predictions": regressor.predict(new[numbers].to_numpy()).tolist(),
    }


def store_models() -> None:
    """Pickles hold their whole export, so neither needs a job folder."""
    rows, new = pd.read_csv("data/customers.csv"), pd.read_csv("data/customers-new.csv")
    exec(WITH_FEW_TREES)
    estimator = tabkiln.Estimator(
        target_var="tier", to_drop=["churn", "amount"], max_trials=2, job_dir="pickled"
    )
    estimator.train(rows.set_index(rows.index + 1000))
    estimator.predict(new).to_csv("answers/estimator-predict.csv", index=False)
    estimator.out_of_fold().reset_index().to_csv("answers/estimator-out-of-fold.csv", index=False)
    # The pickle would otherwise name this machine's temporary folder.
    estimator._out_of_fold, estimator._job_dir = estimator._out_of_fold_file(), "pickled"
    estimator._export = os.path.relpath(estimator._export)
    Path("models.pickle").write_bytes(pickle.dumps((estimator, tabkiln.load("jobs/smooth"))))
    shutil.rmtree("pickled")


def interface() -> dict:
    """The examples in the manual's order, and the flags that each command's help lists."""
    pages = [RELEASE / "README.md", *sorted(RELEASE.glob("docs/*.md"))]
    examples = [
        {"page": page.relative_to(RELEASE).as_posix(), "code": code}
        for page in pages
        for code in re.findall(r"(?s)```python\n(.*?)```", page.read_text())
    ]
    commands = {}
    for command, arguments in COMMANDS.items():
        headings = re.findall(r"(?m)^  (--.*?)(?:  |$)", run(*command.split(), "--help"))
        texts = SAMPLES | OWN_SAMPLES.get(command, {})
        flags = {
            flag: [shlex.split(sample) for sample in texts[flag[2:]].split("|")]
            for flag in re.findall(r"--\w+", " ".join(headings))
        }
        if command != "train":
            flags = {flag: samples[:1] for flag, samples in flags.items()}
        groups = [group.split() for group in re.split(" (?=--)", arguments)]
        commands[command] = {"arguments": groups, "flags": flags}
    return {"examples": examples, "commands": commands}


def pack(archive: Path) -> None:
    """Refuses a file that names a folder of this machine. Owners and times are left out."""
    private = [tempfile.gettempdir(), Path.home(), RELEASE, HERE, sys.prefix]
    roots = {f"/{Path(folder).parts[1]}/".encode() for folder in private}
    paths = [path for path in Path().rglob("*") if not {"logs", "report.html"} & set(path.parts)]
    for path in filter(Path.is_file, paths):
        assert not [root for root in roots if root in path.read_bytes()], path
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(paths):
            packed.add(path, recursive=False, filter=anonymous)


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    print(f"storing the tabkiln in {RELEASE}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_data()
        Path("interface.json").write_text(json.dumps(interface(), indent=1))
        store_session()
        version = json.loads(Path("jobs/session/config.json").read_text())["format_version"]
        archive = HERE / f"format-{version}.tar.xz"
        if archive.exists():
            sys.exit(f"{archive.name} exists, and what a release stored must not change.")
        Path("answers").mkdir()
        jobs = {name: store_job(name) for name in JOBS}
        stored = {
            "jobs": jobs,
            "raised": store_raised_search(jobs["search"]),
            "sessions": {name: steps_from(f"jobs/{name}") for name in ("session", "network")},
            "wrappers": store_wrappers(),
        }
        store_models()
        Path("stored.json").write_text(json.dumps(stored, indent=1))
        pack(archive)
    print(f"{archive.name}: {archive.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
