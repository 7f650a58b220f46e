"""The manual's examples run as they are written, and its links lead somewhere.

A guide's `sh` and `python` blocks run in order. A `text` block after one shows what it prints,
with `...` for lines that are left out. `bash` blocks need the reader's own accounts or machines.
"""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

from tests.support import ROOT, built_sdist, server, stored
from tests.trainer.vertex_server import PARENT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES_PORT = "8501"


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def examples(page):
    """Each block that runs, with its language and the output that the page shows for it."""
    pattern = r"(?s)```(sh|python)\n(.*?)```(?:\n\n```text\n(.*?)```)?"
    return re.findall(pattern, (ROOT / page).read_text())


def shape(line):
    """A line without what differs from run to run: numbers, random names and padding."""
    line = re.sub(r"tabkiln-[\w-]+", "tabkiln-0", line)
    return " ".join(re.sub(r"-?\d[\d,.]*(e[-+]\d+)?", "0", line.replace(",", " ")).split())


def assert_shown(shown, printed):
    lines = {shape(line) for line in printed.splitlines()}
    absent = [line for line in shown.splitlines() if shape(line) not in {*lines, "...", ""}]
    assert not absent, printed


@pytest.fixture
def follow(command):
    """Runs a page's examples, and checks what they print. tabkiln runs in this process."""
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run_shell(script, stack, vertex_flags):
        printed, port = "", GUIDES_PORT
        for part in re.split(r"(?m)^(tabkiln .*)\n", script.replace("\\\n", "")):
            if not part.startswith("tabkiln "):
                part = part.replace(f"localhost:{GUIDES_PORT}", f"--noproxy '*' 127.0.0.1:{port}")
                ran = subprocess.run(
                    ["sh", "-ec", part], env=os.environ | path, capture_output=True
                )
                assert ran.returncode == 0, ran.stderr.decode()
                printed += ran.stdout.decode()
                continue
            words = shlex.split(os.path.expandvars(part))[1:]
            if words[0] == "serve":
                port = stack.enter_context(server(*words[1:-1])).base_url.port
                continue
            ran = command(*words, *(vertex_flags if words[0] == "vertex" else []))
            assert ran.status == 0, ran.err
            printed += ran.err + ran.out
        return printed

    def run_page(page, vertex_flags=()):
        with ExitStack() as stack:
            for language, code, shown in examples(page):
                if language == "sh":
                    printed = run_shell(code, stack, vertex_flags)
                else:
                    with redirect_stdout(io.StringIO()) as output:
                        exec(code, {})
                    printed = output.getvalue()
                assert_shown(shown, printed)

    return run_page


@pytest.fixture(scope="module")
def after_the_readme(tmp_path_factory):
    """A folder in which the README's commands have run, from a wheel outside the checkout."""
    folder = tmp_path_factory.mktemp("readme")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        site, uv = folder / "site", [sys.executable, "-m", "uv", "pip", "install", "--offline"]
        flags = ["--no-deps", "--no-build-isolation", "--python", sys.executable, "--target", site]
        subprocess.run([*uv, *flags, built_sdist()], check=True, capture_output=True)
    path = f"{site}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONPATH": str(site)}
    from_the_wheel = f"python -c 'import trainer; print(trainer.__file__)' | grep -F {site}"
    for _, script, shown in [*examples("README.md"), ("sh", from_the_wheel, "")]:
        ran = subprocess.run(["sh", "-ec", script], env=variables, cwd=folder, capture_output=True)
        assert ran.returncode == 0, ran.stderr.decode()
        assert_shown(shown, (ran.stderr + ran.stdout).decode())
    return folder


@pytest.fixture
def first_job(after_the_readme):
    """The README's table and job, which are also the first guide's, in the working folder."""
    shutil.copy(after_the_readme / "penguins.csv", ".")
    shutil.copytree(after_the_readme / "jobs", "jobs")


@pytest.mark.slow
def test_the_readme_predicts_the_species(after_the_readme):
    species = pd.read_csv(after_the_readme / "penguins.csv").species
    assert (pd.read_csv(after_the_readme / "predictions.csv").prediction == species).mean() > 0.9
    assert (after_the_readme / "jobs/first/report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "guide",
    [
        "first-model",
        "forecasting",
        "related-tables",
        "survival",
        "ranking",
        "anomalies",
        "retraining",
    ],
)
def test_a_guide_that_makes_its_own_table(follow, guide):
    follow(f"docs/guides/{guide}.md")


@pytest.mark.slow
@pytest.mark.parametrize(
    "guide",
    [
        # This one shows the reasons of a whole model.
        pytest.param("judging", marks=pytest.mark.in_full("sizes", "folds", "rounds")),
        "shipping",
    ],
)
def test_a_guide_on_the_penguins(follow, first_job, guide):
    follow(f"docs/guides/{guide}.md")


@pytest.mark.slow
def test_the_guide_to_large_data(follow, first_job, cluster, monkeypatch):
    monkeypatch.setenv("SCHEDULER", cluster[0].scheduler.address)
    follow("docs/guides/large-data.md")


@pytest.mark.slow
def test_the_guide_to_vertex_ai(follow, first_job, vertex, monkeypatch):
    variables = {"BUCKET": "kiln", "IMAGE": "kiln:1", "GOOGLE_CLOUD_PROJECT": "p1"}
    variables |= {"MODEL": f"{PARENT}/models/7", "ENDPOINT": f"{PARENT}/endpoints/8"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    follow("docs/guides/vertex-ai.md", vertex.flags)


@pytest.mark.slow
def test_the_examples_of_the_reference_run(first_job, capsys):
    version = str(stored("jobs/first/metrics.json")["version"])
    for page in ("docs/reference/python.md", "docs/reference/export.md"):
        for code in blocks(page, "python"):
            exec(code.replace("VERSION", version), {})
    printed = capsys.readouterr().out
    assert all(each in printed for each in ("jobs/steps/export/", "b'Gentoo'", "['Gentoo']"))

    (script,) = blocks("docs/reference/export.md", "js")
    Path("example.cjs").write_text(script.replace("VERSION", version))
    modules = {"NODE_PATH": f"{sys.prefix}/node_modules"}  # Where `make test` installs the runtime.
    done = subprocess.run(["node", "example.cjs"], env=os.environ | modules, capture_output=True)
    assert b"[ 'Gentoo' ]" in done.stdout, done.stderr.decode()


def test_an_output_of_another_shape_is_noticed():
    assert_shown("rmse  1.5\n...", "rows 9\nrmse -2.25e-05")
    with pytest.raises(AssertionError):
        assert_shown("rmse  1.5", "rmse 1.5 1.7")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
