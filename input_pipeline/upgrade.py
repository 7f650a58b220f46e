"""Bringing what an earlier release stored to today's form, as it is opened.

No other module of this package knows a format version.
"""

from typing import Any

from utils.formats import unstamped


def upgraded_schema(stored: Any, path: str) -> dict[str, Any]:
    """Return the fields of the `schema.json` at `path`, as today's `Schema` takes them."""
    fields = unstamped(stored, path)
    # Version 2 marked the schemas that it settled itself with `reading`. One without the mark
    # began in version 1, whose networks were trained without robust scaling.
    if stored["format_version"] < 3 and "reading" not in fields:
        fields["robust_scaling"] = False
    return fields


def with_named_framing(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a schema's fields with a `framing`. Before version 3, each kind had its own key."""
    fields = dict(fields)
    for key, name in (("window", "windows"), ("forecasting", "forecasts")):
        if settings := fields.pop(key, None):
            fields["framing"] = {"name": name, **settings}
    return fields


def upgraded_config(stored: Any, path: str) -> dict[str, Any]:
    """Return the options in the `config.json` at `path`, without those that were never chosen."""
    options = unstamped(stored, path)
    # Before version 3, `unknown` was the default for sums too, so it does not show a choice.
    is_sum = options.get("duplicates") == "sum"
    if stored["format_version"] < 3 and is_sum and options.get("fill_gaps") == "unknown":
        del options["fill_gaps"]
    return options
