"""The first half of the upgrade step: turning files of an earlier format version into today's.

Each function takes what a file holds as it is opened, so the code behind it knows no version. The
second half, `trainer/loading/upgrade.py`, decides how a job of an earlier format goes on.
"""

from typing import Any

from utils.formats import read_json, unstamped


def upgraded_schema(stored: Any, path: str) -> dict[str, Any]:
    """Return the fields of the `schema.json` at `path`, as today's `Schema` takes them."""
    fields = unstamped(stored, path)
    # Version 2 marked the schemas that it settled itself with `reading`. One without the mark
    # began in version 1, whose networks' weights need that version's encodings.
    if stored["format_version"] < 3 and "reading" not in fields and "columns" in fields:
        fields["robust_scaling"] = False
        fields["columns"] = [_with_version_1_encoding(column) for column in fields["columns"]]
    return fields


def _with_version_1_encoding(column: dict[str, Any]) -> dict[str, Any]:
    """Return a stored column with the settings that give it the ids that it had in version 1."""
    if column["kind"] == "text":
        return column | {"fingerprints_tokens": True}
    if column["kind"] == "categorical":
        return column | {"hashes_unlisted": True}
    return column


def read_job_config(path: str) -> dict[str, Any]:
    """Read a job's `config.json`: its options, and under `data` the facts about its data."""
    stored = read_json(path)
    config = unstamped(stored, path)
    # Before version 3, `unknown` was the default for sums too, so it does not show a choice.
    is_sum = config.get("duplicates") == "sum"
    if stored["format_version"] < 3 and is_sum and config.get("fill_gaps") == "unknown":
        del config["fill_gaps"]
    if isinstance(config.get("data"), dict):
        # Version 2 added `code`, and version 3 the others. A `layout` of None marks an old digest.
        config["data"] = {"code": {}, "keeps": None, "layout": None} | config["data"]
    return config


def upgraded_calibration(calibration: dict[str, Any]) -> dict[str, Any]:
    """Return a head's stored calibration as today's heads take it.

    In version 1, a regression's interval had no `shapes`, and went `scale` to either side.
    """
    widths = calibration.get("widths")
    if not widths or "shapes" in widths:
        return calibration
    return calibration | {"widths": widths | {"shapes": [[-widths["scale"], widths["scale"]]]}}
