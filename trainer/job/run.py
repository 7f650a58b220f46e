"""What training has at hand, beside its data."""

from dataclasses import dataclass, field

from trainer.job.distribution.team import Team
from trainer.job.folder import JobFolder
from trainer.job.host import Host
from utils.stopwatch import Stopwatch


@dataclass(frozen=True)
class Run:
    """One attempt at a job, as this process sees it.

    Attributes:
        folder: The job folder, which only the team's chief, the process of rank 0, may touch.
        clock: Records the time that each stage takes.
        team: The processes that train together.
        host: What the platform that runs the job, such as Vertex AI, asks of it.
        notices: The messages that the user has been given so far, which the report repeats.
    """

    folder: JobFolder
    clock: Stopwatch
    team: Team = field(default_factory=Team)
    host: Host = field(default_factory=Host)
    notices: list[str] = field(default_factory=list)
