"""Putting a model on an endpoint, and taking it off."""

import json
import re

from trainer.vertex import requests
from trainer.vertex.options import Connection, DeployOptions
from trainer.vertex.registration import model_of
from trainer.vertex.requests import Json, Traffic
from utils.errors import InputError
from utils.log import logger

_ENDPOINT = r"(projects/[^/]+/locations/[a-z0-9-]+)/endpoints/[\w-]+"


def deploy(given: str, options: DeployOptions) -> None:
    """Prints each resource once it exists, so that a later failure loses track of none."""
    endpoint = options.endpoint and options.full_name("endpoints", options.endpoint)
    model, rest = model_of(given, options), 100 - options.traffic_percent
    if options.dry_run:
        steps = {} if endpoint else {"createEndpoint": requests.endpoint_creation(options)}
        others = {"OTHERS": rest} if rest else {}
        last = requests.deployment(options, model.name, endpoint or "ENDPOINT", others)
        print(json.dumps(model.steps | steps | {"deployModel": last}, indent=1))
        return

    from trainer.vertex.service import Service, require_accelerator

    require_accelerator(options.accelerator_type)
    service = Service(options.parent, options.api_endpoint)
    others = shared(service.endpoint(endpoint).get("trafficSplit", {}) if endpoint else {}, rest)
    if rest and not others:
        raise InputError(f"{endpoint} has no model to take the other {rest}% of its traffic.")
    name = model.register(service)
    print(f"model: {name}", flush=True)
    endpoint = endpoint or service.create_endpoint(requests.endpoint_creation(options))
    print(f"endpoint: {endpoint}", flush=True)
    logger.info("deploying, which can take many minutes")
    service.deploy_model(requests.deployment(options, name, endpoint, others))
    logger.info("deployed. Each model is billed until 'tabkiln vertex undeploy' takes it off.")


def undeploy(endpoint: str, wanted: str | None, connection: Connection) -> None:
    """Its traffic goes to the others. If they have none, the newest of them gets it all."""
    from trainer.vertex.service import Service

    endpoint = connection.full_name("endpoints", endpoint)
    if not (whole := re.fullmatch(_ENDPOINT, endpoint)):
        raise InputError(f"{endpoint!r} names no endpoint. Give the name that deploy printed.")
    service = Service(whole[1], connection.api_endpoint)
    facts = service.endpoint(endpoint)
    leaving = _chosen(facts, wanted)
    others = [each for each in facts["deployedModels"] if each is not leaving]
    traffic = shared({x["id"]: facts["trafficSplit"].get(x["id"], 0) for x in others}, 100)
    if others and not traffic:
        traffic = {max(others, key=lambda each: each.get("createTime", ""))["id"]: 100}
    service.undeploy_model(requests.undeployment(endpoint, leaving["id"], traffic))
    print(f"undeployed: {_name(leaving)}")
    for each in others:
        print(f"{traffic.get(each['id'], 0)}% of the traffic: {_name(each)}")


def shared(traffic: Traffic, total: int) -> Traffic:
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
