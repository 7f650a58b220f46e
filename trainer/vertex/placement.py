"""Early checks of buckets and container images, which Vertex AI would only refuse later."""

import re

from trainer.vertex.options import ConnectionOptions, SubmitOptions
from utils.errors import InputError
from utils.log import notice
from utils.remote import Remote

# Matches Google's prebuilt training images, such as us-docker.pkg.dev/vertex-ai/training/tf-cpu.
_GOOGLE_TENSORFLOW_IMAGE = r"[a-z.-]*(pkg\.dev/vertex-ai|gcr\.io/cloud-aiplatform)/training/tf"


def check_package(options: SubmitOptions) -> None:
    """Refuse a `--package` on an image whose Python is too old. A dry run only gets a notice."""
    if options.package and re.match(_GOOGLE_TENSORFLOW_IMAGE, options.container):
        fault = (
            f"{options.container} cannot install --package: Google's TensorFlow images have Python "
            "3.10 at most, and tabkiln needs 3.11. Build the Dockerfile, and leave --package out."
        )
        if not options.dry_run:
            raise InputError(fault)
        notice(fault)


def check_serving_image(image: str, region: str) -> None:
    """Give a notice if a serving image lies in another region's Artifact Registry."""
    registry = re.match(r"([a-z0-9-]+)-docker\.pkg\.dev/", image)
    if registry and registry[1] != region:
        notice(
            f"the image lies in {registry[1]}, and Vertex AI serves only from its own region. "
            f"Push it to a repository in {region}, or change --region."
        )


def check_bucket(url: str, connection: ConnectionOptions, *, used: bool = True) -> None:
    """Give a notice if a bucket lies outside the job's region.

    `used` says whether this machine reads or writes the bucket anyway. If it does not, and the user
    gave an `--api_endpoint`, the check is skipped, so that it makes no request to Cloud Storage.
    """
    if not url.startswith("gs://") or (connection.api_endpoint and not used):
        return
    location, region = Remote(url).location(), connection.region
    if location not in (None, region):
        notice(
            f"the bucket lies in {location}, and Vertex AI may refuse any but one in {region}. "
            "Use a bucket of that one region, or change --region."
        )
