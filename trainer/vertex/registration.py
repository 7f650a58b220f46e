"""The MODEL argument of `tabkiln vertex deploy` and `tabkiln vertex batch`.

It names either a model in Vertex AI's registry, or an exported model's folder to register there.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from trainer.export.checksums import damaged_file
from trainer.export.description import ExportDescription
from trainer.export.opening import DamagedExport
from trainer.export.versions import find_export
from trainer.vertex import placement, requests
from trainer.vertex.options import ServingOptions
from trainer.vertex.requests import Json
from trainer.vertex.staging import Staging
from utils import storage
from utils.errors import InputError

if TYPE_CHECKING:
    from trainer.vertex.service import Service

# A model's id. The optional groups are the start of its full name, and an @version or @alias.
_MODEL_NAME = r"(projects/[^/]+/locations/[^/]+/models/)?[\w-]+(@[\w-]+)?"


class RegisteredModel:
    """A model in Vertex AI's registry.

    Attributes:
        name: Its full name, or what stands for that in a dry run.
        requests: The requests that would register it, by the names that a dry run prints.
        needs_bucket: Whether its files must be uploaded first.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.requests = Json()
        self.needs_bucket = False

    def export_path(self, service: "Service") -> str:
        """Return where its files lie."""
        return service.model(self.name)["artifactUri"]

    def register(self, service: "Service") -> str:
        """Make sure that it exists, and return its name with the version that an alias meant."""
        version = service.model(self.name)["versionId"]
        return f"{self.name.partition('@')[0]}@{version}" if version else self.name


class UnregisteredExport(RegisteredModel):
    """An export, local or in a bucket, that becomes a registered model when it is needed."""

    def __init__(self, path: str, options: ServingOptions) -> None:
        super().__init__("MODEL")
        placement.check_serving_image(options.container, options.region)
        if storage.is_local(path) or not options.dry_run:
            path = find_export(path)
            ExportDescription.read(path)
        self._path, self._options = path, options
        self.needs_bucket = storage.is_local(path)
        uri = storage.join(options.folder, "model") if self.needs_bucket else path
        self._staging = Staging(uri)
        if self.needs_bucket:
            local = Path(storage.absolute(path))
            if name := damaged_file(str(local)):
                raise DamagedExport(str(local), f"{name} differs from what was written")
            self._staging.add_folder(local)
        self.requests = {"uploadModel": requests.model_upload(options, uri)}

    def export_path(self, service: "Service") -> str:
        return self._path

    def register(self, service: "Service") -> str:
        """Upload any local files, register the export, and return the new model's name."""
        request = self.requests["uploadModel"]
        placement.check_bucket(request["model"]["artifactUri"], self._options)
        with self._staging.uploaded():
            return service.upload_model(request)


def resolve_model(argument: str, options: ServingOptions) -> RegisteredModel:
    """Return the registered model or the export that the MODEL argument names.

    A bare word is an export if it is a folder here, or if an `--image` is given for it.
    """
    parts = re.fullmatch(_MODEL_NAME, argument)
    if not parts or storage.exists(argument) or (options.image and not any(parts.groups())):
        return UnregisteredExport(argument, options)
    for flag in ("image", "parent_model", "version_aliases"):
        if getattr(options, flag):
            raise InputError(
                f"{argument} is no folder here, so it is taken for a registered model, which keeps "
                f"its own image and version. Leave --{flag} out, or name an export."
            )
    return RegisteredModel(options.full_name("models", argument))
