"""What Vertex AI would refuse only later, for where a bucket or an image lies, or what it holds."""

import re

from trainer.vertex.options import ConnectionOptions, SubmitOptions
from utils.errors import InputError
from utils.log import notice
from utils.remote import Remote

_PREBUILT = r"[a-z.-]*(pkg\.dev/vertex-ai|gcr\.io/cloud-aiplatform)/training/tf"


def check_package(options: SubmitOptions) -> None:
    if options.package and re.match(_PREBUILT, options.container):
        fault = (
            f"{options.container} cannot install --package: Google's TensorFlow images have Python "
            "3.10 at most, and tabkiln needs 3.11. Build the Dockerfile, and leave --package out."
        )
        if not options.dry_run:
            raise InputError(fault)
        notice(fault)


def check_serving_image(image: str, region: str) -> None:
    found = re.match(r"([a-z0-9-]+)-docker\.pkg\.dev/", image)
    if found and found[1] != region:
        notice(
            f"the image lies in {found[1]}, and Vertex AI serves only from its own region. Push it "
            f"to a repository in {region}, or change --region."
        )


def check_bucket(url: str, connection: ConnectionOptions, *, used: bool = True) -> None:
    """Beside another `--api_endpoint`, the bucket is asked only if it is `used` here too."""
    if not url.startswith("gs://") or (connection.api_endpoint and not used):
        return
    if (location := Remote(url).location()) not in (None, region := connection.region):
        notice(
            f"the bucket lies in {location}, and Vertex AI may refuse any but one in {region}. "
            "Use a bucket of that one region, or change --region."
        )
