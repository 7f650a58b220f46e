"""Putting an export on an endpoint."""

import json
from pathlib import Path

from trainer.export.checksums import damaged_file
from trainer.export.description import Description
from trainer.export.opening import DamagedExport
from trainer.export.versions import find_export
from trainer.vertex import requests
from trainer.vertex.options import DeployOptions
from trainer.vertex.staging import Staging
from utils import storage
from utils.log import logger


def deploy(path: str, options: DeployOptions) -> None:
    """Prints each resource once it exists, so that a later failure loses track of none."""
    endpoint, staging = options.endpoint, Staging("")
    if endpoint and "/" not in endpoint:
        endpoint = f"{options.parent}/endpoints/{endpoint}"
    if storage.is_local(path) or not options.dry_run:
        path = find_export(path)
        Description.read(path)
    if storage.is_local(path):
        local, path = Path(storage.absolute(path)), storage.join(options.folder, "model")
        if name := damaged_file(str(local)):
            raise DamagedExport(str(local), f"{name} differs from what was written")
        staging = Staging(path)
        for file in sorted(each for each in local.rglob("*") if each.is_file()):
            staging.add(str(file), file.relative_to(local).as_posix())
    upload = requests.model_upload(options, path)
    if options.dry_run:
        steps = {"uploadModel": upload}
        if not endpoint:
            steps["createEndpoint"] = requests.endpoint_creation(options)
        steps["deployModel"] = requests.deployment(options, "MODEL", endpoint or "ENDPOINT")
        print(json.dumps(steps, indent=1))
        return

    from trainer.vertex.service import Service, require_accelerator

    require_accelerator(options.accelerator_type)
    service = Service(options.parent, options.api_endpoint)
    if endpoint:
        service.require_endpoint(endpoint)
    with staging.uploaded():
        model = service.upload_model(upload)
    print(f"model: {model}", flush=True)
    endpoint = endpoint or service.create_endpoint(requests.endpoint_creation(options))
    print(f"endpoint: {endpoint}", flush=True)
    logger.info("deploying, which can take many minutes")
    service.deploy_model(requests.deployment(options, model, endpoint))
    logger.info("deployed. The endpoint is billed until the model is undeployed.")
