"""What training has at hand, beside its data."""

from dataclasses import dataclass, field

from trainer.job.distribution.team import Team
from trainer.job.folder import JobFolder
from trainer.job.host import Host
from utils.stopwatch import Stopwatch


@dataclass(frozen=True)
class Run:
    """Only the team's chief may touch the folder. `notices` are those given so far."""

    folder: JobFolder
    clock: Stopwatch
    team: Team = field(default_factory=Team)
    host: Host = field(default_factory=Host)
    notices: list[str] = field(default_factory=list)
