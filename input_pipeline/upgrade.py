"""The first half of the upgrade step: turning files of an earlier format version into today's.

Each function is applied to a file's content as it is opened, so no other code tests a version. The
second half, `trainer/loading/upgrade.py`, decides how a job of an earlier format goes on.
"""

from typing import Any

from utils.formats import read_json, unstamped


def upgraded_schema(stored: Any, path: str) -> dict[str, Any]:
    """Return the fields of the `schema.json` at `path`, as today's `Schema` takes them."""
    fields = unstamped(stored, path)
    # Version 2 wrote a field `reading` into the schemas that it made itself. One without that field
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
    # Before version 3, `--fill_gaps unknown` was the default even with `--duplicates sum`. So the
    # stored value does not show that the user chose it.
    is_sum = config.get("duplicates") == "sum"
    if stored["format_version"] < 3 and is_sum and config.get("fill_gaps") == "unknown":
        del config["fill_gaps"]
    if isinstance(config.get("data"), dict):
        # Defaults for facts that older files lack. `code` has digests of the user's source files,
        # `keeps` says what the job keeps of an older release's schema, and `layout` is a second
        # digest of the data. A `layout` of None shows that the first digest is of the old kind.
        config["data"] = {"code": {}, "keeps": None, "layout": None} | config["data"]
    return config


def upgraded_calibration(calibration: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a stored `calibration.json` in today's form.

    A regression's `widths` describe its prediction interval, and their `shapes` are the offsets of
    its ends. Version 1 had no `shapes`: the offsets were minus and plus `scale`.
    """
    widths = calibration.get("widths")
    if not widths or "shapes" in widths:
        return calibration
    return calibration | {"widths": widths | {"shapes": [[-widths["scale"], widths["scale"]]]}}
