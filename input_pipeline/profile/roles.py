"""Each column's role, such as feature, target or weight, from the flags that name columns."""

from collections.abc import Mapping

from input_pipeline.options import ColumnOptions, Role, names_in
from input_pipeline.reading.table import Table
from utils.errors import InputError


def column_roles(
    table: Table, options: ColumnOptions, by_flag: Mapping[str, Role] | None = None
) -> dict[str, Role]:
    """Return the role of each of the table's columns. Refuse a flag that names an absent one.

    The group and the time column have no role of their own. They are features unless dropped.
    `by_flag` has the roles that the job's task gives to some flags' columns, in place of the usual.
    """
    table.require([name for name in options.target_names if name], "for --target_var")
    for purpose in ("key", "weight", "exposure", "event", "group", "time", "split"):
        if columns := getattr(options, f"{purpose}_column"):
            table.require(names_in(columns), f"for --{purpose}_column")
    table.require(options.data_type, "for --data_type")
    dropped = []
    for text in options.to_drop:  # One text may hold several names, with spaces between them.
        is_several = text not in table.names and any(word in table.names for word in text.split())
        dropped += text.split() if is_several else [text]
    table.require(dropped, "for --to_drop")
    roles: dict[str | None, Role] = {
        options.key_column: "key",
        **dict.fromkeys(options.target_names, "target"),
        options.weight_column: "weight",
        options.exposure_column: "exposure",
        options.event_column: "label",
        options.split_column: "split",
    }
    if clash := [name for name in dropped if name in roles]:
        raise InputError(f"--to_drop names {clash[0]!r}, which is the {roles[clash[0]]} column.")
    for flag, role in (by_flag or {}).items():
        roles |= dict.fromkeys(names_in(getattr(options, flag)), role)
    if options.key_column and roles[options.key_column] == "query":
        raise InputError(
            f"--key_column {options.key_column!r} is the query. Leave the flag out, and give that "
            "column to predict as --keep_columns."
        )
    return {
        name: roles.get(name, "dropped" if name in dropped else "feature") for name in table.names
    }
