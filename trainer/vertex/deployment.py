"""Putting a model on an endpoint, and taking it off."""

import json
import re

from trainer.vertex import requests
from trainer.vertex.options import ConnectionOptions, DeployOptions
from trainer.vertex.registration import Registered, Unregistered, model_of
from trainer.vertex.requests import Json, Traffic
from utils.errors import InputError
from utils.log import logger, notice

_ENDPOINT = r"(projects/[^/]+/locations/[a-z0-9-]+)/endpoints/[\w-]+"


def deploy(given: str, options: DeployOptions) -> None:
    """Prints each resource once it exists, so that a later failure loses track of none."""
    endpoint = options.endpoint and options.full_name("endpoints", options.endpoint)
    model, rest = model_of(given, options), 100 - options.traffic_percent
    _check_flags_apply(model, options)
    if options.dry_run:
        steps = {} if endpoint else {"createEndpoint": requests.endpoint_creation(options)}
        others = {"OTHERS": rest} if rest else {}
        last = requests.deployment(options, model.name, endpoint or "ENDPOINT", others)
        print(json.dumps(model.steps | steps | {"deployModel": last}, indent=1))
        return

    from trainer.vertex.service import Service, require_accelerator

    require_accelerator(options.accelerator_type)
    service = Service(options.parent, options.api_endpoint)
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


def _check_flags_apply(model: Registered, options: DeployOptions) -> None:
    """Labels and a key go on what is created: an uploaded model, and a new endpoint."""
    if options.bucket and not model.needs_bucket:
        notice("--bucket has no effect, since the model is not uploaded from here.")
    if not options.endpoint:
        return
    for flag in ("labels", "encryption_key"):
        if getattr(options, flag) and not isinstance(model, Unregistered):
            raise InputError(
                f"--{flag} applies only to what is created, and both the model and the endpoint "
                f"exist already. Leave --{flag} out, or leave --endpoint out to create a new one."
            )
    if options.labels:
        notice("--labels go on the uploaded model. The existing endpoint keeps its own.")


def _require_same_key(endpoint: Json, options: DeployOptions) -> None:
    """An endpoint's key is fixed when it is created."""
    key = endpoint.get("encryptionSpec", {}).get("kmsKeyName")
    if options.encryption_key and options.encryption_key != key:
        raise InputError(
            f"--encryption_key cannot protect {endpoint['name']}, which was created with "
            f"{key or 'no key of yours'}. Leave --endpoint out to create one with this key."
        )


def undeploy(endpoint: str, wanted: str | None, connection: ConnectionOptions) -> None:
    """Its traffic goes to the others. If they have none, the newest of them gets it all."""
    from trainer.vertex.service import Service

    endpoint = connection.full_name("endpoints", endpoint)
    if not (whole := re.fullmatch(_ENDPOINT, endpoint)):
        raise InputError(f"{endpoint!r} names no endpoint. Give the name that deploy printed.")
    service = Service(whole[1], connection.api_endpoint)
    facts = service.endpoint(endpoint)
    leaving = _chosen(facts, wanted)
    others = [each for each in facts["deployedModels"] if each is not leaving]
    traffic = rescaled_traffic(
        {x["id"]: facts["trafficSplit"].get(x["id"], 0) for x in others}, 100
    )
    if others and not traffic:
        traffic = {max(others, key=lambda each: each.get("createTime", ""))["id"]: 100}
    service.undeploy_model(requests.undeployment(endpoint, leaving["id"], traffic))
    print(f"undeployed: {_name(leaving)}")
    for each in others:
        print(f"{traffic.get(each['id'], 0)}% of the traffic: {_name(each)}")


def rescaled_traffic(traffic: Traffic, total: int) -> Traffic:
    """Whole percentages in the same proportions, which add up to `total`. Zeros are left out."""
    whole, shares, so_far = sum(traffic.values()), Traffic(), 0
    for name, share in traffic.items() if whole else ():
        so_far += share
        shares[name] = round(total * so_far / whole) - sum(shares.values())
    return {name: share for name, share in shares.items() if share}


def _chosen(endpoint: Json, wanted: str | None) -> Json:
    every = endpoint["deployedModels"]
    if not every:
        raise InputError(f"{endpoint['name']} has no model to undeploy.")
    found = [each for each in every if not wanted or _short(wanted) in _spellings(each)]
    if len(found) == 1:
        return found[0]
    traffic = endpoint["trafficSplit"]
    listed = "".join(f"\n  {x['id']}  {_name(x)}  {traffic.get(x['id'], 0)}%" for x in every)
    raise InputError(f"name one of the endpoint's models, by its first column or second:{listed}")


def _spellings(deployed: Json) -> set[str]:
    model = _short(_name(deployed))
    return {deployed["id"], model, model.partition("@")[0], _short(deployed["model"])}


def _name(deployed: Json) -> str:
    version = deployed["modelVersionId"]
    return f"{deployed['model'].partition('@')[0]}@{version}" if version else deployed["model"]


def _short(name: str) -> str:
    """Without the project, which Vertex AI gives by its number."""
    return name.rpartition("/")[2]
