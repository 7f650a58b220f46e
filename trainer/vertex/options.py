"""The flags of `tabkiln vertex`, beside those of `train`.

First come the groups of flags, whose docstrings are their headings in `--help`. The last classes
combine them for each subcommand.
"""

import os
import re
import time
import uuid
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from input_pipeline.options import KeepOptions, ReadOptions
from utils import storage
from utils.errors import InputError
from utils.options import Options, Text, Texts, option, words


def _matching(pattern: str, example: str) -> Any:
    """Return the type of a flag that must match the pattern, and else shows the example."""

    def validate(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"Write it like {example}.")
        return value

    return Annotated[Text, AfterValidator(validate)]


_Project: Any = _matching(r"[a-z0-9][a-z0-9.:-]*", "my-project")
_Region: Any = _matching(r"[a-z]+(-[a-z]+)+\d+", "us-central1")
_Bucket: Any = _matching(r"(gs://)?[a-z0-9][a-z0-9._-]+(/[^*?\[\s]*)?", "gs://my-bucket")
_Accelerator = Annotated[str, AfterValidator(lambda name: name.upper().replace("-", "_"))]
_Endpoint: Any = _matching(
    r"https://[^/\s]+|http://(127\.0\.0\.1|localhost|\[::1\]):\d+", "https://HOST"
)
# KEY=VALUE without capitals. Each has up to 63 characters, and the key starts with a letter.
_Label: Any = _matching(
    r"(?!.*[A-Z])[^\W\d_][\w-]{0,62}=[\w-]{0,63}", "team=risk, in lower case, digits, _ and -"
)
_Key: Any = _matching(
    r"projects/[^/]+/locations/[^/]+/keyRings/[^/]+/cryptoKeys/[^/]+",
    "projects/PROJECT/locations/REGION/keyRings/RING/cryptoKeys/KEY",
)
_Network: Any = _matching(
    r"projects/\d+/global/networks/[^/]+", "projects/NUMBER/global/networks/NAME"
)
_Alias: Any = _matching(r"[a-z][a-zA-Z0-9-]{0,126}[a-z0-9]", "candidate")


class ConnectionOptions(Options):
    """Vertex AI"""

    project: _Project | None = option(None, "The project. Default: GOOGLE_CLOUD_PROJECT.")
    region: _Region = option("us-central1", "Where the job or endpoint runs.")
    api_endpoint: _Endpoint | None = option(
        None, "Another address of the API. One at http://127.0.0.1:PORT gets no credentials."
    )

    @property
    def parent(self) -> str:
        """The project and region, as the API names them at the start of a resource's name."""
        project = self.project or os.environ.get("GOOGLE_CLOUD_PROJECT")
        if not project:
            raise InputError("--project is required: name the Google Cloud project.")
        return f"projects/{project}/locations/{self.region}"

    def full_name(self, collection: str, name: str) -> str:
        """Return a resource's full name, given that or its id in a collection such as `models`."""
        return name if "/" in name else f"{self.parent}/{collection}/{name}"


class MachineOptions(Options):
    """Machines (submit, tune, deploy and batch)"""

    bucket: _Bucket | None = option(None, "Where local files are uploaded, and outputs go.")
    image: Text | None = option(None, "The image built from the Dockerfile.")
    machine_type: str = option("n1-standard-4", "Each replica's machine.")
    accelerator_type: _Accelerator | None = option(None, "A GPU, such as NVIDIA_TESLA_T4.")
    accelerator_count: int | None = option(None, "GPUs on each replica. Default: 1.", ge=1)
    replicas: int = option(1, "Machines that train together, or that serve.", ge=1)
    service_account: str | None = option(None, "The account that the container runs as.")
    spot: bool = option(False, "Use cheaper machines, which may be preempted. Not for batch.")
    labels: Annotated[tuple[_Label, ...], BeforeValidator(words)] = option(
        (), "KEY=VALUE, for each label of what is created."
    )
    encryption_key: _Key | None = option(None, "The Cloud KMS key that protects what is created.")
    display_name: Text = option("tabkiln", "The name in the console.", min_length=1, max_length=128)
    dry_run: bool = option(False, "Print the request. Nothing is uploaded or created.")

    @cached_property
    def folder(self) -> str:
        """The URL of a new folder in `--bucket`, for this command's uploads and outputs."""
        if not self.bucket:
            raise InputError("--bucket is required: name a bucket to keep the files in.")
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", self.display_name).strip("_-") or "tabkiln"
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        return storage.join(f"gs://{self.bucket.removeprefix('gs://')}", f"{name}-{stamp}")

    @property
    def container(self) -> str:
        """The `--image`, for a request that cannot do without one."""
        if not self.image:
            raise InputError("--image is required: name the image built from the Dockerfile.")
        return self.image

    @model_validator(mode="after")
    def _check_accelerator(self) -> Self:
        if self.accelerator_count and not self.accelerator_type:
            raise ValueError("--accelerator_count needs an --accelerator_type.")
        return self


class WaitOptions(Options):
    """Waiting (submit, tune, batch and status)"""

    wait: bool = option(False, "Wait for the job to end. Exit 1 unless it succeeds.")


class TrainingJobOptions(Options):
    """Training jobs (submit and tune)"""

    network: _Network | None = option(None, "A peered VPC network, by its full name.")
    timeout: int | None = option(
        None, "Seconds after which Vertex AI stops the job, or each trial. Default: 7 days.", ge=1
    )
    package: Text | None = option(
        None, "The sdist from 'make sdist', to install on an --image that has Python 3.11 or newer."
    )


class StudyOptions(Options):
    """Tuning"""

    search_space: Texts = option(
        (), "FLAG=LOW:HIGH, FLAG=LOW:HIGH:log or FLAG=A,B,C, for each flag to tune."
    )
    trials: int = option(20, "Jobs in all.", ge=1)
    parallel_trials: int = option(2, "Jobs at a time.", ge=1)


class RegistrationOptions(Options):
    """Registering and serving (deploy and batch)"""

    parent_model: Text | None = option(
        None, "A registered model's id or full name. The export becomes its next version."
    )
    version_aliases: Annotated[tuple[_Alias, ...], BeforeValidator(words)] = option(
        (), "Names for the new version. With 'default', it is the one that the bare id means."
    )
    max_replicas: int | None = option(
        None, "Scale up to this many. Not for batch. Default: --replicas.", ge=1
    )


class EndpointOptions(Options):
    """Deploying"""

    endpoint: Text | None = option(None, "An endpoint's id or full name. Default: a new one.")
    traffic_percent: int = option(
        100, "The new model's share of --endpoint. The others share the rest.", ge=0, le=100
    )


class SubmitOptions(
    ConnectionOptions, MachineOptions, WaitOptions, TrainingJobOptions, StudyOptions
):
    """The flags of `submit` and `tune`."""


class ServingOptions(ConnectionOptions, MachineOptions, RegistrationOptions):
    """The flags that `deploy` and `batch` share."""

    @model_validator(mode="after")
    def _check_replicas(self) -> Self:
        if (self.max_replicas or self.replicas) < self.replicas:
            raise ValueError("--max_replicas is below --replicas.")
        return self


class DeployOptions(ServingOptions, EndpointOptions):
    """The flags of `deploy`."""

    @model_validator(mode="after")
    def _check_traffic(self) -> Self:
        if self.traffic_percent < 100 and not self.endpoint:
            raise ValueError("--traffic_percent needs an --endpoint whose models take the rest.")
        return self


class BatchOptions(ServingOptions, WaitOptions, KeepOptions, ReadOptions):
    """The flags of `batch`."""

    @model_validator(mode="after")
    def _refuse_spot(self) -> Self:
        if self.spot:
            raise ValueError("Vertex AI's batch jobs take no --spot. Leave it out.")
        return self
