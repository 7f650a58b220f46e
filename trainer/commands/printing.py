"""Results as text for a terminal. A report is a set of scores, as `evaluate --json` prints it."""

from collections.abc import Iterable
from typing import Any

_MOST_CLASSES_SHOWN = 30  # With more, the table of classes is left out.


def cell_text(value: Any) -> str:
    """Format a value. Control characters are escaped, so that they cannot drive the terminal."""
    if value is None:
        return "-"
    if isinstance(value, float):  # With six digits, a million and more would get an exponent.
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.12g}"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def table_text(rows: Iterable[Iterable[Any]], indent: str = "") -> str:
    """Format rows of values in left-aligned columns."""
    cells = [list(map(cell_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(indent + line for line in lines)


def metrics_text(report: dict[str, Any], baselines: dict[str, dict[str, Any]] | None = None) -> str:
    """Format a model's report, with a further column for each of the baselines' reports."""
    from models.heads.evaluation import baselines_in

    baselines = baselines or {}
    if targets := report.get("targets"):
        texts = []
        for target, scores in targets.items():
            beside = {name: baseline["targets"][target] for name, baseline in baselines.items()}
            texts.append(f"{cell_text(target)}:\n{metrics_text(scores, beside)}")
        return "\n\n".join(texts)
    baselines = baselines or baselines_in(report)
    columns = list(map(_single_scores, [report, *baselines.values()]))
    rows = [[name, *(column.get(name) for column in columns)] for name in columns[0]]
    heading = ["", "model", *(name.replace("_", " ") for name in baselines)]
    text = table_text([heading, *rows] if baselines else rows, "  ")
    if levels := report.get("by_level"):
        rows = [[level, *scores.values()] for level, scores in levels.items()]
        heading = ["level", *next(iter(levels.values()))]
        return f"{text}\n\n{table_text([heading, *rows], '  ')}"
    classes = report.get("per_class", {})
    if not 0 < len(classes) <= _MOST_CLASSES_SHOWN:
        return text
    rows = [[label, *scores.values()] for label, scores in classes.items()]
    return f"{text}\n\n{table_text([['class', 'count', 'precision', 'recall'], *rows], '  ')}"


def later_text(later: dict[str, Any]) -> str:
    """Format and explain scores on the newest rows that are clearly worse than on random rows.

    `later` is the report on the newest fifth of the rows, with two more entries: "column" names the
    dates that order them, and "random" is the report on a random fifth.
    """
    tables = []
    for target, newest in later.get("targets", {"": later}).items():
        random = later["random"]["targets"][target] if target else later["random"]
        rows = [[x, newest[x], random[x]] for x in _single_scores(random) if x in newest]
        tables.append(table_text([[target, "newest fifth", "random fifth"], *rows], "  "))
    return (
        f"later rows, by {cell_text(later['column'])}:\n" + "\n".join(tables) + "\n"
        "Validation says how well the model does on rows from the same period. The newest fifth\n"
        "says how well a quick model that learned only earlier rows does on later ones, and it is\n"
        "clearly worse than on a random fifth. To predict later rows, train with --time_column.\n"
    )


def _single_scores(report: dict[str, Any]) -> dict[str, Any]:
    """Return a report's scores that are not nested.

    Classes are few-, medium- or many-shot by their number of training rows. The accuracy on each
    of these kinds is added if more than one kind occurs.
    """
    scores = {name: score for name, score in report.items() if not isinstance(score, dict)}
    shots = {name: score for name, score in report.get("by_shot", {}).items() if score is not None}
    if len(shots) > 1:
        scores |= {f"{name}-shot accuracy": score for name, score in shots.items()}
    return scores


def segments_text(column: str, report: dict[str, Any], prefix: str, metric: str) -> str:
    """Format the main scores for each value of the `--by` column.

    `prefix` is `TARGET/` to choose one of several targets, and is empty if there is only one.
    """
    from models.heads.evaluation import RATES, main_scores, rate_text, target_report

    names = main_scores(metric, target_report(report, prefix))
    rows: list[list[Any]] = [[column, "rows", *(prefix + name for name in names)]]
    for segment, scores in report["by"].items():
        rows.append([segment, *map(target_report(scores, prefix).get, ["rows", *names])])
    text = table_text(rows, "  ")
    if "intervals" not in target_report(report, prefix):
        return text
    rows = [[column, *(prefix + name for name in RATES)]]
    for segment, scores in report["by"].items():
        rows.append([segment, *(rate_text(target_report(scores, prefix), x) for x in RATES)])
    return f"{text}\n\n{table_text(rows, '  ')}\n  In brackets are the 95% intervals."


def leaderboard_text(board: dict[str, Any]) -> str:
    """Format a search's `leaderboard.json`, with the ensemble's members first."""
    rows = [
        ["trial", "candidate", board["metric"], "seconds", "weight"],
        ["", "ensemble", board["ensemble"], "", ""],
    ]
    for trial in sorted(board["candidates"], key=lambda trial: -trial["weight"]):
        result, weight = trial["error"] or trial["score"], round(trial["weight"], 2)
        rows.append([trial["trial"], trial["name"], result, trial["seconds"], weight])
    note = "  Candidates are scored before calibration, unless one is the whole ensemble."
    return f"leaderboard:\n{table_text(rows, '  ')}\n{note}\n"
