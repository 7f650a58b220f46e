"""The MODEL of `deploy` and `batch`: a registered model, or an export that becomes one."""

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

_REGISTERED = r"(projects/[^/]+/locations/[^/]+/models/)?[\w-]+(@[\w-]+)?"


class Registered:
    """`name` stands for the model in a dry run, and `steps` are the requests that register it."""

    def __init__(self, name: str) -> None:
        self.name, self.steps, self.needs_bucket = name, Json(), False

    def export(self, service: "Service") -> str:
        """Where its files lie."""
        return service.model(self.name)["artifactUri"]

    def register(self, service: "Service") -> str:
        """Its name, once it surely exists. That says which version an alias or a bare id meant."""
        version = service.model(self.name)["versionId"]
        return f"{self.name.partition('@')[0]}@{version}" if version else self.name


class Unregistered(Registered):
    def __init__(self, path: str, options: ServingOptions) -> None:
        super().__init__("MODEL")
        placement.check_serving_image(options.container, options.region)
        if storage.is_local(path) or not options.dry_run:
            path = find_export(path)
            ExportDescription.read(path)
        self._path, self._options, self._staging = path, options, Staging("")
        if storage.is_local(path):
            local, path = Path(storage.absolute(path)), storage.join(options.folder, "model")
            if name := damaged_file(str(local)):
                raise DamagedExport(str(local), f"{name} differs from what was written")
            self._staging, self.needs_bucket = Staging(path), True
            for file in sorted(each for each in local.rglob("*") if each.is_file()):
                self._staging.add(str(file), file.relative_to(local).as_posix())
        self.steps = {"uploadModel": requests.model_upload(options, path)}

    def export(self, service: "Service") -> str:
        return self._path

    def register(self, service: "Service") -> str:
        request = self.steps["uploadModel"]
        placement.check_bucket(request["model"]["artifactUri"], self._options)
        with self._staging.uploaded():
            return service.upload_model(request)


def model_of(given: str, options: ServingOptions) -> Registered:
    """A bare word is an export if it is a folder here, or if an `--image` is given for it."""
    found = re.fullmatch(_REGISTERED, given)
    if not found or storage.exists(given) or (options.image and not any(found.groups())):
        return Unregistered(given, options)
    for flag in ("image", "parent_model", "version_aliases"):
        if getattr(options, flag):
            raise InputError(
                f"{given} is no folder here, so it is taken for a registered model, which keeps "
                f"its own image and version. Leave --{flag} out, or name an export."
            )
    return Registered(options.full_name("models", given))
