"""Results as text for a terminal."""

from collections.abc import Iterable
from typing import Any

_MOST_CLASSES_SHOWN = 30


def shown(value: Any) -> str:
    """Control characters in users' text are escaped, so that they cannot drive the terminal."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.12g}"
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def aligned(rows: Iterable[Iterable[Any]], indent: str = "") -> str:
    cells = [[shown(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(indent + line for line in lines)


def metrics_text(report: dict[str, Any], beside: dict[str, dict[str, Any]] | None = None) -> str:
    """`beside` has the reports of baselines, by name."""
    if targets := report.get("targets"):
        texts = (
            metrics_text(own, {x: other["targets"][name] for x, other in (beside or {}).items()})
            for name, own in targets.items()
        )
        return "\n".join(f"{shown(x)}:\n{text}" for x, text in zip(targets, texts, strict=True))
    beside = beside or {x: report[x] for x in ["seasonal_naive"] if x in report}
    columns = [_flat(each) for each in (report, *beside.values())]
    rows = [[name, *(column.get(name) for column in columns)] for name in columns[0]]
    heading = ["", "model", *(name.replace("_", " ") for name in beside)]
    text = aligned([heading, *rows] if beside else rows, "  ")
    classes = report.get("per_class", {})
    if not 0 < len(classes) <= _MOST_CLASSES_SHOWN:
        return text
    rows = [[label, *scores.values()] for label, scores in classes.items()]
    return f"{text}\n\n{aligned([['class', 'count', 'precision', 'recall'], *rows], '  ')}\n"


def later_text(later: dict[str, Any]) -> str:
    """Explain a `later` score that is clearly worse than that of random rows, beside that one."""
    titles = "newest fifth", "random fifth"
    tables = []
    for name, newest in later.get("targets", {"": later}).items():
        random = later["random"]["targets"][name] if name else later["random"]
        keys = [key for key in _flat(random) if key in newest]
        tables.append(aligned([[name, *titles], *([x, newest[x], random[x]] for x in keys)], "  "))
    return (
        f"later rows, by {shown(later['column'])}:\n" + "\n".join(tables) + "\n"
        "Validation says how well the model does on rows from the same period. The newest fifth\n"
        "says how well a quick model that learned only earlier rows does on later ones, and it is\n"
        "clearly worse than on a random fifth. To predict later rows, train with --time_column.\n"
    )


def _flat(report: dict[str, Any]) -> dict[str, Any]:
    """Accuracy by shot is shown only if the classes are of more than one kind."""
    shots = {name: score for name, score in report.get("by_shot", {}).items() if score is not None}
    flat = {name: score for name, score in report.items() if not isinstance(score, dict)}
    return flat | {f"{name}-shot accuracy": shots[name] for name in shots if len(shots) > 1}


def segments_text(column: str, report: dict[str, Any], prefix: str, metric: str) -> str:
    """A row for each segment, of the target with this prefix."""
    from models.heads.evaluation import main_scores, target_report

    keys = ["rows", *main_scores(metric, target_report(report, prefix))]
    rows = [[x, *map(target_report(own, prefix).get, keys)] for x, own in report["by"].items()]
    return aligned([[column, keys[0], *(prefix + key for key in keys[1:])], *rows], "  ")


def drift_text(report: dict[str, Any]) -> str:
    """The columns that moved most come first."""
    columns = sorted(report["columns"], key=lambda x: (x["drifted"], x["distance"]), reverse=True)
    rows = [
        [
            each["name"],
            f"{each['distance']:.3f}",
            "yes" if each["drifted"] else "no",
            each["change"],
        ]
        for each in (report["prediction"], *columns)
        if each["distance"] is not None
    ]
    count = sum(each["drifted"] for each in columns)
    table = aligned([["", "distance", "drifted", "largest change"], *rows], "  ")
    return f"{count} of {len(columns)} columns drifted, in {report['rows']:,} rows.\n\n{table}"


def leaderboard_text(board: dict[str, Any]) -> str:
    """The ensemble's members first."""
    rows = [
        [
            each["trial"],
            each["name"],
            each["error"] or each["score"],
            each["seconds"],
            round(each["weight"], 2),
        ]
        for each in sorted(board["candidates"], key=lambda each: -each["weight"])
    ]
    heading = ["trial", "candidate", board["metric"], "seconds", "weight"]
    whole = ["", "ensemble", board["ensemble"], "", ""]
    return f"leaderboard:\n{aligned([heading, whole, *rows], '  ')}\n"
