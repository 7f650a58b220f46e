"""`tabkiln vertex deploy` and `undeploy`: putting a model on an endpoint, and taking it off."""

import json
import re
from itertools import accumulate

from trainer.vertex import requests
from trainer.vertex.options import ConnectionOptions, DeployOptions
from trainer.vertex.registration import RegisteredModel, UnregisteredExport, resolve_model
from trainer.vertex.requests import Json, Traffic
from utils.errors import InputError
from utils.log import logger, notice

# An endpoint's full name. The group captures its project and region.
_ENDPOINT = r"(projects/[^/]+/locations/[a-z0-9-]+)/endpoints/[\w-]+"


def deploy(model_argument: str, options: DeployOptions) -> None:
    """Deploy an export or a registered model on `--endpoint`, or else on a new endpoint.

    Each resource is printed once it exists, so that a later failure loses track of none.
    """
    endpoint = options.endpoint and options.full_name("endpoints", options.endpoint)
    model = resolve_model(model_argument, options)
    rest = 100 - options.traffic_percent  # What the endpoint's other models share.
    _check_flags_apply(model, options)
    if options.dry_run:
        steps = {} if endpoint else {"createEndpoint": requests.endpoint_creation(options)}
        others = {"OTHERS": rest} if rest else {}
        steps["deployModel"] = requests.deployment(
            options, model.name, endpoint or "ENDPOINT", others
        )
        print(json.dumps(model.requests | steps, indent=1))
        return

    from trainer.vertex.service import connect

    service = connect(options)
    existing = service.endpoint(endpoint) if endpoint else {}
    if existing:
        _require_same_key(existing, options)
    others = rescaled_traffic(existing.get("trafficSplit", {}), rest)
    if rest and not others:
        raise InputError(f"{endpoint} has no model to take the other {rest}% of its traffic.")
    name = model.register(service)
    print(f"model: {name}", flush=True)
    endpoint = endpoint or service.create_endpoint(requests.endpoint_creation(options))
    print(f"endpoint: {endpoint}", flush=True)
    logger.info("deploying, which can take many minutes")
    service.deploy_model(requests.deployment(options, name, endpoint, others))
    logger.info("deployed. Each model is billed until 'tabkiln vertex undeploy' takes it off.")


def _check_flags_apply(model: RegisteredModel, options: DeployOptions) -> None:
    """Refuse or warn of flags without effect.

    `--labels` and `--encryption_key` apply only to a model or an endpoint that is created now.
    """
    if options.bucket and not model.needs_bucket:
        notice("--bucket has no effect, since the model is not uploaded from here.")
    if not options.endpoint:
        return
    for flag in ("labels", "encryption_key"):
        if getattr(options, flag) and not isinstance(model, UnregisteredExport):
            raise InputError(
                f"--{flag} applies only to what is created, and both the model and the endpoint "
                f"exist already. Leave --{flag} out, or leave --endpoint out to create a new one."
            )
    if options.labels:
        notice("--labels go on the uploaded model. The existing endpoint keeps its own.")


def _require_same_key(endpoint: Json, options: DeployOptions) -> None:
    """Refuse an `--encryption_key` other than the endpoint's, which is fixed at its creation."""
    key = endpoint.get("encryptionSpec", {}).get("kmsKeyName")
    if options.encryption_key and options.encryption_key != key:
        raise InputError(
            f"--encryption_key cannot protect {endpoint['name']}, which was created with "
            f"{key or 'no key of yours'}. Leave --endpoint out to create one with this key."
        )


def undeploy(endpoint: str, wanted: str | None, connection: ConnectionOptions) -> None:
    """Take the `wanted` model, or else the only one, off an endpoint.

    Its traffic goes to the others in proportion. If they have none, the newest of them gets it all.
    """
    from trainer.vertex.service import Service

    endpoint = connection.full_name("endpoints", endpoint)
    parts = re.fullmatch(_ENDPOINT, endpoint)
    if not parts:
        raise InputError(f"{endpoint!r} names no endpoint. Give the name that deploy printed.")
    service = Service(parts[1], connection.api_endpoint)
    resource = service.endpoint(endpoint)
    leaving = _find_deployed(resource, wanted)
    others = [model for model in resource["deployedModels"] if model is not leaving]
    shares = {model["id"]: resource["trafficSplit"].get(model["id"], 0) for model in others}
    traffic = rescaled_traffic(shares, 100)
    if others and not traffic:
        traffic = {max(others, key=lambda model: model.get("createTime", ""))["id"]: 100}
    service.undeploy_model(requests.undeployment(endpoint, leaving["id"], traffic))
    print(f"undeployed: {_name(leaving)}")
    for model in others:
        print(f"{traffic.get(model['id'], 0)}% of the traffic: {_name(model)}")


def rescaled_traffic(traffic: Traffic, total: int) -> Traffic:
    """Rescale the percentages of an endpoint's traffic, by deployed model, to add up to `total`.

    The results are whole numbers, and models that get 0 are left out.
    """
    old_total = sum(traffic.values())
    shares = Traffic()
    # Rounding the running sums, and not each share, keeps the total exact.
    for name, running_sum in zip(traffic, accumulate(traffic.values()), strict=True):
        if running_sum:
            shares[name] = round(total * running_sum / old_total) - sum(shares.values())
    return {name: share for name, share in shares.items() if share}


def _find_deployed(endpoint: Json, wanted: str | None) -> Json:
    """Return the one deployed model that `wanted` names. Otherwise refuse, and list them all."""
    models = endpoint["deployedModels"]
    if not models:
        raise InputError(f"{endpoint['name']} has no model to undeploy.")
    matches = [model for model in models if not wanted or _short(wanted) in _spellings(model)]
    if len(matches) == 1:
        return matches[0]
    traffic = endpoint["trafficSplit"]
    listed = "".join(f"\n  {x['id']}  {_name(x)}  {traffic.get(x['id'], 0)}%" for x in models)
    raise InputError(f"name one of the endpoint's models, by its first column or second:{listed}")


def _spellings(deployed: Json) -> set[str]:
    """Return what a user may call a deployed model: its own id, or ID with or without @VERSION."""
    model = _short(_name(deployed))
    return {deployed["id"], model, model.partition("@")[0], _short(deployed["model"])}


def _name(deployed: Json) -> str:
    """Return a deployed model's full name, with its version."""
    version = deployed["modelVersionId"]
    return f"{deployed['model'].partition('@')[0]}@{version}" if version else deployed["model"]


def _short(name: str) -> str:
    """Return the last part of a resource's name.

    Full names cannot be compared, since Vertex AI gives the project by its number and not its id.
    """
    return name.rpartition("/")[2]
