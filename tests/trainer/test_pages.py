"""`report.html` and the server's page, in headless Chromium.

SCREENSHOTS may name a folder for a picture of each report.
"""

import json
import os
import shlex
import shutil
from pathlib import Path
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tabkiln import Estimator
from tests.support import for_target, line, mixed, saved, server, stored

pytestmark = [pytest.mark.slow, pytest.mark.in_full("report")]

MARKUP = "<script>document.title='hit'</script><img src=x> {{ 1 + 1 }} $x^$ & it's"
LABEL = '</td><b>"yes"</b>'


def marked_up():
    rows = for_target(mixed(), "churn").rename(columns={"colour": MARKUP, "churn": "<i>churn"})
    return rows.replace({"yes": LABEL, "red": LABEL}).assign(**{"<u>same": 1})


def wide(rows=1300):
    random = np.random.default_rng(0)
    labels = np.arange(rows) % 26
    numbers = random.normal(size=(26, 80))[labels] * np.linspace(1, 0, 80) ** 2
    frame = pd.DataFrame(numbers + random.normal(size=(rows, 80))).add_prefix("a long measure ")
    return frame.assign(y=[f"class {ascii_uppercase[label]}" for label in labels])


STEPS = {"train_steps": 300, "eval_times": 5}
JOBS = {
    "two_classes": (marked_up, {"target_var": "<i>churn", "condition": LABEL, "max_trials": 3}),
    "wide": (wide, {"target_var": "y", "name": "linearclassifier", **STEPS}),
    "regression": (
        lambda: for_target(mixed(), "amount"),
        {"target_var": "amount", "name": "dnnregressor", **STEPS},
    ),
    "clustering": (marked_up, {"name": "kmeanscluster", "num_clusters": 3, **STEPS}),
    "windows": (
        lambda: line().assign(y=lambda frame: frame.y.cumsum()),
        {"target_var": "y", "name": "linearregressor", "window": 3, "horizon": 1, "train_steps": 2},
    ),
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's a job")
    for name, (rows, flags) in JOBS.items():
        Estimator(job_dir=folder / name, **flags).train(rows())
    return folder


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)  # Or else Playwright's own.
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[offline])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1150, "height": 800}) as context:
        opened = context.new_page()
        opened.requests, opened.complaints = [], []
        opened.on("request", lambda request: opened.requests.append(request.url))
        opened.on("console", lambda message: opened.complaints.append(message.text))
        opened.on("pageerror", lambda error: opened.complaints.append(str(error)))
        yield opened


@pytest.fixture
def report(jobs, page):
    def opened(name):
        page.goto(Path(shutil.copy(jobs / name / "report.html", ".")).absolute().as_uri())
        return page

    return opened


def table(page, selector):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))"
    return page.locator(f"{selector} tr").evaluate_all(cells)


@pytest.mark.parametrize("name", JOBS)
def test_a_report_stands_alone_and_fits_the_screen(report, name):
    page = report(name)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
    assert page.requests == [page.url]
    assert page.complaints == []
    assert page.locator("img").evaluate_all("all => all.every(image => image.naturalWidth > 0)")
    assert page.locator("h2").all_inner_texts() == [
        "Scores",
        "Results on the validation rows",
        "Column importance",
        "Effects of the main columns",
        "How the model was made",
        "Columns",
        "Learning curves",
        *["Leaderboard"] * (name == "two_classes"),
        "A request that works",
    ]
    for width in (1150, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_and_labels_stay_text(report):
    page = report("two_classes")
    assert page.title() == "tabkiln: <i>churn"
    assert page.locator("script, i, u, td b, img[src=x]").count() == 0
    assert MARKUP in [row[0] for row in table(page, "#columns")]
    assert [row[0] for row in table(page, "#classes")] == ["Class", "no", LABEL]
    assert {row[0] for row in table(page, "#importance")[:3]} == {"size [cm]", MARKUP, "note"}
    assert "'<u>same'" in page.locator(".warnings").inner_text()
    page = report("clustering")
    assert page.locator("script, i, u, td b, img[src=x]").count() == 0
    _, everything, *clusters = table(page, "#clusters")
    assert sum(int(row[1]) for row in clusters) == int(everything[1]) == 80


def test_effects_and_the_worst_segments_are_the_datas(page):
    rows, random = line(2000).drop(columns="b"), np.random.default_rng(0)
    rows[MARKUP], rows["hard"] = random.choice([LABEL, "no"], 2000), random.random(2000) < 0.2
    noise = random.normal(size=2000) * np.where(rows.hard, 5, 1)
    rows["y"] = rows.a + 10 * (rows[MARKUP] == LABEL) + noise
    Estimator(target_var="y", name="linearregressor", job_dir="job", **STEPS).train(rows)
    page.goto(Path("job/report.html").absolute().as_uri())
    assert page.locator("#effects h3").all_inner_texts()[:2] == [MARKUP, "a"]
    means = {name: float(mean) for name, mean, _ in table(page, "#effects figure:first-child")}
    assert means[LABEL] - means["no"] == pytest.approx(10, abs=0.5)
    segment, _, rmse, *_ = table(page, "#segments")[1]
    assert (segment, float(rmse)) == ("hard True", pytest.approx(5, rel=0.2))


@pytest.mark.parametrize("name", ["evaluate", "compare", "drift"])
def test_a_checks_page_stands_alone_and_keeps_text_as_text(jobs, page, command, name):
    models = [jobs / "two_classes"] * (1 + (name == "compare"))
    rows = saved(marked_up().replace({"green": LABEL}), "rows.csv")
    flags = ["--by", MARKUP] * (name == "evaluate")
    assert command(name, *models, rows, *flags, "--output=page.html").status == 0
    page.goto(Path("page.html").absolute().as_uri())
    assert (page.requests, page.complaints) == ([page.url], [])
    assert page.locator("script, i, u, td b, img[src=x]").count() == 0
    assert page.locator("img").first.evaluate("image => image.naturalWidth > 0")
    shown = page.locator("body").inner_text()
    assert (MARKUP in shown and LABEL in shown) or "Neither model is clearly better" in shown
    for width in (1150, 400):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_figures_are_the_jobs(report, jobs):
    page, metrics = report("wide"), stored(jobs / "wide/metrics.json")["eval"]
    verdict = page.locator(".verdict").inner_text()
    assert f"right in {100 * metrics['accuracy']:.0f} of 100 rows" in verdict
    scores = ["log_loss", f"{metrics['log_loss']:.4g}", f"{np.log(26):.4g}"]
    assert scores in table(page, "#scores")
    assert "does not beat" not in verdict
    confusion = np.array([[int(x or 0) for x in row[1:]] for row in table(page, ".confusion")[1:]])
    assert confusion.shape == (26, 26)
    assert np.trace(confusion) / confusion.sum() == pytest.approx(metrics["accuracy"])
    assert len(table(page, "#columns")) == 1 + 81
    assert page.locator("figure h3").all_inner_texts()[:3] == [
        "ROC",
        "Precision and recall",
        "Calibration",
    ]
    assert "Residuals" in report("regression").locator("figure h3").all_inner_texts()
    verdict = report("windows").locator(".verdict").inner_text()
    assert "repeating the last value" in verdict
    assert "the model does not beat the trivial baseline" in verdict


@pytest.mark.parametrize("name", ["two_classes", "windows"])
def test_the_reports_request_and_that_of_the_servers_page_work(report, name):
    page = report(name)
    serve, curl = map(shlex.split, page.locator("pre").all_inner_texts())
    with server(serve[2]) as client:
        kind = {"content-type": "application/x-www-form-urlencoded"}  # As curl sends it.
        expected = client.post(curl[1].split("8501")[1], content=curl[3], headers=kind).json()
        page.goto(str(client.base_url))
        operation = page.locator(".opblock", has_text=":predict").first
        operation.locator("button").first.click()
        operation.get_by_role("button", name="Try it out").click()
        operation.get_by_role("button", name="Execute").click()
        answer = operation.locator(".live-responses-table .highlight-code pre")
        expect(answer).to_contain_text("predictions")
        assert json.loads(answer.inner_text()) == expected
        assert all(url.startswith(("file:", str(client.base_url))) for url in page.requests)


def test_importance_sees_a_column_that_the_first_shard_holds_constant(page):
    rows = line().assign(region=np.repeat(["north", "south"], 150))
    rows["y"] += 50 + 100 * (rows.region == "south")
    shards = [saved(rows[:150], "a.csv"), saved(rows[150:], "b.csv")]
    negative = saved(rows.assign(y=-1), "test.csv")  # So the test rows have no rmsle.
    flags = {"name": "linearregressor", "metric": "rmsle", "test_csv_path": negative, **STEPS}
    Estimator(target_var="y", job_dir="job", **flags).train(shards)
    page.goto(Path("job/report.html").absolute().as_uri())
    name, size, _ = table(page, "#importance")[0]
    # Shuffled, half of the rows are off by 100.
    assert (name, float(size)) == ("region", pytest.approx(100 / 2**0.5, rel=0.1))
