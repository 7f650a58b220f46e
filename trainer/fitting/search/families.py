"""What the search knows of a family of models, and of one candidate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from models.learners.contract import Learner, Settings
from models.learners.screening import Screened


@dataclass(frozen=True)
class Hyperparameters:
    """One candidate of the family `name`. `head` is its place among the head's variants.

    Its `settings` may ask for `generated` features, or for `screened` columns. If it `refines` a
    trial, it is that one's candidate, trained more slowly, or on `all_rows` of a table that does
    not fit in memory.
    """

    name: str
    settings: Settings = field(default_factory=dict)
    head: int = 0
    seed: int = 0
    refines: int | None = None
    all_rows: bool = False

    @property
    def traits(self) -> list[str]:
        names = {"generated": "generated features", "screened": "screened columns"}
        traits = [trait for name, trait in names.items() if self.settings.get(name)]
        return traits + ["all rows"] * self.all_rows


@dataclass(frozen=True)
class Range:
    """Values spread evenly in their logarithm. They are whole if the ends are."""

    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


MakeLearner = Callable[[Settings, bool], Learner]
Space = Mapping[str, Range | tuple[bool | int | float, ...]]


@dataclass(frozen=True)
class ModelFamily:
    """`learner` takes a candidate's settings, and whether it has generated features.

    The first candidates are the `openers`, and later ones are drawn from the `space`. Both go on
    top of the `settings`. `slower` gives the settings that spend so many times as long.

    `share` is the part of the search's time in its first slice, and `appetite` how well it turns
    more time into accuracy. No candidate starts with under `least_seconds` left. `searches` are the
    values of `--name` that try the family.

    `streaming` makes its learner for all rows. A family that is `eager` gets there even untried. A
    Dask worker needs a memory limit of `worker_bytes` to run it. Only a `monotone` family, whose
    learners keep the data's `directions`, takes part in a job that has any.

    It learns the `parts` of a composite head together, or one by one: by each part's loss, or as
    each part's mean whatever the loss. A `free` family learns nothing, so it always goes first, and
    `--max_trials` does not count it.
    """

    name: str
    learner: MakeLearner
    share: float
    settings: Settings = field(default_factory=dict)
    openers: tuple[Settings, ...] = ({},)
    space: Space = field(default_factory=dict)
    slower: Callable[[Settings, float], Settings] | None = None
    appetite: float = 1
    least_seconds: float = 0.3
    searches: tuple[str, ...] = ("auto",)
    streaming: MakeLearner | None = None
    eager: bool = False
    worker_bytes: float = 0
    parts: Literal["together", "each loss", "each mean"] = "each mean"
    monotone: bool = False
    free: bool = False

    def learner_for(self, settings: Settings, *, all_rows: bool = False) -> Learner:
        own = dict(settings)
        generated, screened = own.pop("generated", False), own.pop("screened", False)
        learner = ((all_rows and self.streaming) or self.learner)(own, generated)
        return Screened(learner) if screened else learner
