"""Loading a pretrained model from a folder or, failing that, from the Hugging Face hub."""

import os
import re
from collections.abc import Callable
from functools import partial

from models.nodes.chronos import Chronos
from trainer.loading.pretrained.config import EXAMPLE, read_config
from utils import storage
from utils.errors import InputError, require_extra

_CONFIG_FILE, _WEIGHTS_FILE = "config.json", "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)  # An owner, and one of its models.


def load_pretrained(source: str) -> Chronos:
    """Load the model in a folder, or the one with this name on the hub. A folder wins."""
    require_extra(f"--pretrained {source} reads a model's weights", "safetensors", "pretrained")
    if storage.is_folder(source):
        with storage.local_folder(source) as folder:
            return _load(source, partial(_folder_file, source, folder))
    if storage.exists(source) or not _HUB_NAME.fullmatch(source):
        raise InputError(
            f"--pretrained {source} is neither a folder nor a name on the Hugging Face hub. Give "
            f"the folder that has {_CONFIG_FILE} and {_WEIGHTS_FILE}, or a name such as {EXAMPLE}."
        )
    require_extra(f"--pretrained {source} downloads a model", "huggingface_hub", "pretrained")
    from trainer.loading.pretrained.hub import hub_file

    return _load(source, partial(hub_file, source))


def _load(source: str, local_path: Callable[[str], str]) -> Chronos:
    """Build the model from the files that `local_path` finds by their names.

    The configuration is checked first, so that no weights of another architecture are downloaded.
    """
    from trainer.loading.pretrained.weights import read_weights

    config = read_config(local_path(_CONFIG_FILE), source)
    return read_weights(local_path(_WEIGHTS_FILE), config, source)


def _folder_file(source: str, folder: str, name: str) -> str:
    """Return the path of a file in `folder`, which is the local form of `source`."""
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        raise InputError(
            f"--pretrained {source} has no {name}. Give the folder that has {_CONFIG_FILE} and "
            f"{_WEIGHTS_FILE} of a model such as {EXAMPLE}."
        )
    return path
