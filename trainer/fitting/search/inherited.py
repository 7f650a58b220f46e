"""The first slices of a warm start: the members of an earlier ensemble, trained on the new rows.

A *family* is a kind of model, a *candidate* is a family with settings, and a *slice* is a stretch
of one candidate's training. A *member* here is an entry of the earlier job's `leaderboard.json`.
"""

from collections.abc import Mapping, Sequence

from models.heads.base import Supervised
from models.learners.contract import Settings
from trainer.fitting.search.families import Hyperparameters, ModelFamily
from trainer.fitting.search.scheduler import Slice
from utils.frozen import Description

_SHARE_OF_SEARCH = 0.9  # The most time that the members get together.
_GROWTH = 1.3  # A member is expected to take so many times as long as it did, on more rows.
_FIRST_SEED = 1000  # Those below are the numbers of the families' own candidates.


def inherited_slices(
    members: Sequence[Description],
    families: Mapping[str, ModelFamily],
    heads: Sequence[Supervised],
    seconds: float,
) -> list[Slice]:
    """Plan a slice for each member whose family suits this job, the quickest first.

    If the search's `seconds` are too few for all, they are shared by the members' weights. `heads`
    are the variants of the task's loss that a candidate may learn.
    """
    # A `free` family, such as the constant, learns nothing and is always tried.
    known = [
        x for x in members if _family_name(x) in families and not families[_family_name(x)].free
    ]
    # Those that need least for their weight go first, and leave what they do not need to the
    # others.
    known.sort(key=lambda member: member["seconds"] / member["weight"])
    slices, left = [], _SHARE_OF_SEARCH * seconds
    for place, member in enumerate(known):
        family = families[_family_name(member)]
        needed = _GROWTH * member["seconds"] + family.least_seconds
        offered = left * member["weight"] / sum(other["weight"] for other in known[place:])
        left -= min(needed, offered)
        settings = _settings(family, member["settings"], offered / needed)
        traits = member["name"].split(", ")[1:]
        matching_heads = (n for n, head in enumerate(heads) if set(head.traits) <= set(traits))
        candidate = Hyperparameters(
            family.name,
            settings,
            max(matching_heads, default=0),
            _FIRST_SEED + place,
            is_inherited=True,
        )
        slices.append(Slice(family, candidate, offered))
    return slices


def _family_name(member: Description) -> str:
    """Return a member's family. Its name on the leaderboard goes on with its traits."""
    return member["name"].split(", ")[0]


def _settings(family: ModelFamily, earlier: Settings, share: float) -> Settings:
    """Return a member's settings as today's family takes them.

    `share` is the time that it is offered, over the time that it would need. Only those settings
    are kept that the family varies. So the point at which to stop is found anew, and nothing that
    an earlier release or another table needed gets through.
    """
    varied = {*family.space, *(name for config in family.initial_configs for name in config)}
    varied.discard("screened")
    if all(not (family.settings | config).get("generated") for config in family.initial_configs):
        varied.discard("generated")  # This job has no room or no use for them.
    settings = family.settings | {name: earlier[name] for name in varied if name in earlier}
    if family.in_one_slice:
        settings |= family.in_one_slice(family.settings | earlier, share)
    return settings
