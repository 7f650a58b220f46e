"""Google's SDK: plain objects in and out, and failures as one message."""

import errno
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trainer.vertex.requests import Json, Request
from utils.errors import InputError, suggestion

try:
    from google.api_core.exceptions import GoogleAPICallError, NotFound, RetryError, ServerError
    from google.api_core.operation import from_gapic
    from google.api_core.operations_v1 import AbstractOperationsClient, OperationsRestTransport
    from google.api_core.retry import Retry, if_transient_error
    from google.auth.credentials import AnonymousCredentials
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request as TokenRequest
    from google.cloud import aiplatform_v1 as sdk
    from requests import RequestException
except ImportError as error:
    raise InputError(
        "tabkiln vertex needs Google's SDK. In tabkiln's folder, run: pip install '.[vertex]'"
    ) from error

_SECONDS_A_CALL, _SECONDS_AN_OPERATION = 60, 7200
_SECONDS_OF_PATIENCE = 900  # For an outage, while something that was created is awaited.
_FIRST_PAUSE = 1.0
_LOG_IN = "Run 'gcloud auth application-default login'."
_FIXES = {
    400: "Check the flags.",
    401: _LOG_IN,
    403: "Check --project, that its Vertex AI API is on, and your roles there.",
    404: "Check the name, --project and --region.",
    409: "Check the state of the job or endpoint.",
    429: "Ask for more quota, or for fewer machines.",
}
_RESULTS = {
    "upload_model": "UploadModelResponse",
    "create_endpoint": "Endpoint",
    "deploy_model": "DeployModelResponse",
    "undeploy_model": "UndeployModelResponse",
}
_KINDS = {
    "customJobs": "custom_job",
    "hyperparameterTuningJobs": "hyperparameter_tuning_job",
    "batchPredictionJobs": "batch_prediction_job",
}


class Service:
    """The login is checked at once, so that one that is absent or expired costs no upload."""

    def __init__(self, parent: str, api_endpoint: str | None) -> None:
        self._parent = parent
        self._address = api_endpoint or f"https://{parent.split('/')[3]}-aiplatform.googleapis.com"
        settings: dict[str, object] = {
            "transport": "rest",
            "client_options": {"api_endpoint": self._address},
        }
        if self._address.startswith("http://"):
            settings["credentials"] = AnonymousCredentials()
        with self._explained():
            self._jobs = sdk.JobServiceClient(**settings)
            self._models = sdk.ModelServiceClient(**settings)
            self._endpoints = sdk.EndpointServiceClient(**settings)
            if "credentials" not in settings:
                self._jobs.transport._credentials.refresh(TokenRequest())

    def create_job(self, request: Request) -> Json:
        kind = next(kind for plural, kind in _KINDS.items() if plural[:-1] in request)
        return _plain(self._call(self._jobs, f"create_{kind}", request))

    def job(self, name: str, *, awaited: bool = False) -> Json:
        """By its full name, or by an id of any kind of job."""
        *likelier, last = [name] if "/" in name else [f"{self._parent}/{x}/{name}" for x in _KINDS]
        for each in likelier:
            try:
                return self.job(each)
            except InputError as error:
                if not isinstance(error.__cause__, NotFound):
                    raise
        patience = _SECONDS_OF_PATIENCE if awaited else _SECONDS_A_CALL
        return self._get(self._jobs, _KINDS[last.split("/")[-2]], last, patience)

    def cancel_job(self, name: str) -> None:
        self._call(self._jobs, f"cancel_{_KINDS[name.split('/')[-2]]}", {"name": name})

    def endpoint(self, name: str) -> Json:
        return self._get(self._endpoints, "endpoint", name)

    def model(self, name: str) -> Json:
        return self._get(self._models, "model", name)

    def upload_model(self, request: Request) -> str:
        """The model's name, with its version if it is not the first."""
        reply = self._awaited(self._models, "upload_model", request)
        return reply.model + f"@{reply.model_version_id}" * ("parentModel" in request)

    def create_endpoint(self, request: Request) -> str:
        return self._awaited(self._endpoints, "create_endpoint", request).name

    def deploy_model(self, request: Request) -> None:
        self._awaited(self._endpoints, "deploy_model", request)

    def undeploy_model(self, request: Request) -> None:
        self._awaited(self._endpoints, "undeploy_model", request)

    def _get(self, client: Any, kind: str, name: str, patience: float = _SECONDS_A_CALL) -> Json:
        return _plain(self._call(client, f"get_{kind}", {"name": name}, _retry(patience)))

    def _awaited(self, client: Any, method: str, request: Request) -> Any:
        """The SDK's REST transport would poll an undocumented /ui/ route, so it gets our own."""
        route = {"method": "get", "uri": "/v1/{name=projects/**}"}
        transport = OperationsRestTransport(
            host=self._address,
            credentials=client.transport._credentials,
            http_options={"google.longrunning.Operations.GetOperation": [route]},
        )
        started = self._call(client, method, request).operation
        operations = AbstractOperationsClient(transport=transport)
        operation = from_gapic(started, operations, getattr(sdk, _RESULTS[method]))
        try:
            with self._explained():
                return operation.result(_SECONDS_AN_OPERATION, _retry(_SECONDS_OF_PATIENCE))
        except InputError as error:
            if operation.operation.done:
                raise
            # Only the look was refused, so nothing that the operation needs may be cleared away.
            raise OSError(
                errno.EIO, f"it may still succeed, but {error}"[:-1], started.name
            ) from error

    def _call(self, client: Any, method: str, request: Request, retry: Retry | None = None) -> Any:
        """Only reading may be tried again: a repeated creation could start a second job."""
        kind = getattr(sdk, f"{method.title().replace('_', '')}Request")
        message = kind.from_json(json.dumps(request))
        with self._explained():
            return getattr(client, method)(message, retry=retry, timeout=_SECONDS_A_CALL)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except GoogleAuthError as error:
            raise InputError(
                f"there are no usable Google credentials, or the login has expired. {_LOG_IN}"
            ) from error
        except GoogleAPICallError as error:
            reason = re.sub(r"^[A-Z]+ https?://\S+: ", "", error.message).rstrip(".")
            if error.code in _FIXES:
                raise InputError(f"Vertex AI refused: {reason}. {_FIXES[error.code]}") from error
            raise OSError(errno.EIO, f"Vertex AI failed: {reason}") from error
        except (RequestException, RetryError, TimeoutError) as error:
            reason = "no answer came. See the console for whether the request took effect"
            raise OSError(errno.EIO, reason, self._address) from error


def _retry(seconds: float) -> Retry:
    """The SDK's own gives up at a 502, a 504 or a timeout."""

    def passes(error: Exception) -> bool:
        return isinstance(error, ServerError | RequestException) or if_transient_error(error)

    return Retry(passes, initial=_FIRST_PAUSE, timeout=seconds)


def require_accelerator(name: str | None) -> None:
    known = [each.name for each in sdk.AcceleratorType if each]
    if name and name not in known:
        raise InputError(f"there is no --accelerator_type {name}. {suggestion(name, known)}")


def _plain(reply: Any) -> Json:
    return json.loads(type(reply).to_json(reply, use_integers_for_enums=False))
