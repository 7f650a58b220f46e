"""What the search for a model knows of a family of models, and of one candidate.

A candidate is a family with one choice of settings. A trial trains a candidate, in stretches of
time called slices. A learner is the object that fits it. The head is the task, with its loss.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from models.learners.contract import Learner, Settings
from models.learners.screening import Screened


@dataclass(frozen=True)
class Hyperparameters:
    """One candidate of a search. Trial files store these fields by name.

    Attributes:
        name: Its family's name.
        settings: Its learner's settings. The key `generated` adds features such as crosses and
            target means. The key `screened` keeps only the columns that each go with the target.
        head: The index of the head's variant that it learns, such as a label on another scale.
        refines: The number of an earlier trial, if this is that one's candidate again, trained
            more slowly or on all rows.
        all_rows: Whether it learns all the rows of a table that does not fit in memory.
        is_inherited: Whether its settings are those of a member of a warm start's earlier model.
    """

    name: str
    settings: Settings = field(default_factory=dict)
    head: int = 0
    seed: int = 0
    refines: int | None = None
    all_rows: bool = False
    is_inherited: bool = False

    @property
    def traits(self) -> list[str]:
        """The words that tell it from its family's plain candidates, on the leaderboard."""
        names = {"generated": "generated features", "screened": "screened columns"}
        traits = [trait for name, trait in names.items() if self.settings.get(name)]
        if self.is_inherited:
            traits.append("earlier settings")
        return [*traits, "all rows"] if self.all_rows else traits


@dataclass(frozen=True)
class Range:
    """A setting's log-uniform range. Its values are whole numbers if its ends are."""

    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


# Makes a learner from its settings, and whether it is to use generated features.
MakeLearner = Callable[[Settings, bool], Learner]
Space = Mapping[str, Range | tuple[bool | int | float, ...]]  # Each setting's range or choices.


@dataclass(frozen=True)
class ModelFamily:
    """A kind of model, and how the search should explore it.

    Attributes:
        learner: Makes a candidate's learner.
        share: The part of the search's time that its first slice gets.
        settings: What all its candidates start from.
        initial_configs: The changes to those settings that make its first candidates.
        space: Where the changes for later candidates are drawn from.
        slower: Given settings and a factor, returns settings that train so many times as long.
        in_one_slice: Given what an earlier trial ended with, and the share of its time that there
            is now, returns the settings to change so as to get near its result in one slice.
        time_priority: How well it turns more time into accuracy. It multiplies the family's claim
            on further slices.
        least_seconds: No candidate starts with less time left.
        searches: The values of `--name` that try it.
        streaming: Makes its learner for all the rows of a table on disk, if it has one.
        always_trains_on_all_rows: Whether `streaming` is used even if the family had no trial on
            the sample of rows in memory.
        worker_bytes: The memory limit that a Dask worker needs to run it.
        parts: How it learns a head of several parts, such as several targets. `together` trains one
            model for all. `each loss` trains a model for each part by that part's loss, and
            `each mean` trains one that predicts the part's mean, whatever its loss.
        monotone: Whether it keeps monotone constraints. If not, it stays out of a job with any.
        free: Whether it learns nothing. Then it goes first, and `--max_trials` does not count it.
    """

    name: str
    learner: MakeLearner
    share: float
    settings: Settings = field(default_factory=dict)
    initial_configs: tuple[Settings, ...] = ({},)
    space: Space = field(default_factory=dict)
    slower: Callable[[Settings, float], Settings] | None = None
    in_one_slice: Callable[[Settings, float], Settings] | None = None
    time_priority: float = 1
    least_seconds: float = 0.3
    searches: tuple[str, ...] = ("auto",)
    streaming: MakeLearner | None = None
    always_trains_on_all_rows: bool = False
    worker_bytes: float = 0
    parts: Literal["together", "each loss", "each mean"] = "each mean"
    monotone: bool = False
    free: bool = False

    def learner_for(self, settings: Settings, *, all_rows: bool = False) -> Learner:
        """Return the learner of a candidate with these settings."""
        settings = dict(settings)
        generated, screened = settings.pop("generated", False), settings.pop("screened", False)
        make = self.streaming if all_rows and self.streaming else self.learner
        learner = make(settings, generated)
        return Screened(learner) if screened else learner
