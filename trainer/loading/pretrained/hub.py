"""Fetching a model's files from the Hugging Face hub. Importing this needs the extra `pretrained`.

The hub's client reads its own environment variables, such as `HF_HOME`, `HF_ENDPOINT`, `HF_TOKEN`
and `HF_HUB_OFFLINE`.
"""

from http import HTTPStatus

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

from trainer.loading.pretrained.config import EXAMPLE, other_architecture
from utils.errors import FULL_DISK, InputError
from utils.log import logger

_SECONDS_TO_ANSWER = 10
# The hub answers alike for a model that does not exist and for one that is private.
_NO_SUCH_MODEL = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


def hub_file(model: str, name: str) -> str:
    """Return the local path of a model's file. The hub is asked only if the cache lacks it."""
    try:
        cached = try_to_load_from_cache(model, name)
        if isinstance(cached, str):
            return cached
        # A download retries an unreachable hub for minutes. This question is asked only once, so
        # it fails quickly.
        get_hf_file_metadata(hf_hub_url(model, name), timeout=_SECONDS_TO_ANSWER)
        logger.info(f"downloading {name} of {model} into {constants.HF_HUB_CACHE}")
        return hf_hub_download(model, name)
    except Exception as error:  # The types of network errors differ between the client's releases.
        raise _explained(error, model, name) from error


def _explained(error: Exception, model: str, name: str) -> InputError:
    """Say why the file `name` of a model could not be fetched, and what to do."""
    status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
    if isinstance(error, EntryNotFoundError) and status == HTTPStatus.NOT_FOUND:
        return other_architecture(model, f"it has no {name}")
    if isinstance(error, HFValidationError) or status in _NO_SUCH_MODEL:
        return InputError(
            f"--pretrained {model} is not a folder, and {constants.ENDPOINT} offers no such model. "
            f"Check the name, as in {EXAMPLE}. A private model needs HF_TOKEN."
        )
    if isinstance(error, OSError) and (error.filename or error.errno in FULL_DISK):
        return InputError(
            f"cannot store {model} in {constants.HF_HUB_CACHE}: {error.strerror}. Set HF_HUB_CACHE "
            "to another folder."
        )
    reason = f"status {status}" if status else str(error).partition("\n")[0] or repr(error)
    return InputError(
        f"cannot download {model} from {constants.ENDPOINT} ({reason}). Try again, or run "
        f"'hf download {model} --local-dir FOLDER' on a machine that reaches the hub, and give "
        "--pretrained FOLDER."
    )
