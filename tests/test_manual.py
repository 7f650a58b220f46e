"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.support import ROOT, stored

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


@pytest.mark.slow
def test_the_examples_run(capsys):
    installing, *scripts = blocks("README.md", "sh")
    assert installing.startswith("make install")  # The tests need that done.
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for script in scripts:
        done = subprocess.run(["sh", "-ec", script], env=os.environ | path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
    species = pd.read_csv("penguins.csv").species
    assert (pd.read_csv("jobs/predictions.csv").prediction == species).mean() > 0.9
    assert len(pd.read_csv("jobs/why.csv")) == len(species)
    forecast = pd.read_csv("jobs/forecast.csv", parse_dates=["date"])
    assert len(forecast) == 3 * 14 and forecast.date.min() == pd.Timestamp("2025-07-01")
    assert (
        (forecast.prediction - forecast.store * (20 + forecast.date.dt.day_of_week))
        .between(-1, 4)
        .all()
    )
    assert Path("jobs/first/report.html").exists()

    version = str(stored("jobs/first/metrics.json")["version"])
    for page in ("README.md", "docs/python.md", "docs/export.md"):
        for code in blocks(page, "python"):
            exec(code.replace("VERSION", version), {})
    printed = capsys.readouterr().out
    assert all(
        each in printed for each in ("upper", "jobs/steps/export/", "b'Gentoo'", "['Gentoo']")
    )

    (script,) = blocks("docs/export.md", "js")
    Path("example.cjs").write_text(script.replace("VERSION", version))
    modules = {"NODE_PATH": f"{sys.prefix}/node_modules"}  # Where `make test` installs the runtime.
    done = subprocess.run(["node", "example.cjs"], env=os.environ | modules, capture_output=True)
    assert b"[ 'Gentoo' ]" in done.stdout, done.stderr.decode()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [each.lower().replace(" ", "-") for each in headings]
