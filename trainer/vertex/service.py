"""Calling Vertex AI through Google's SDK, with plain dicts in and out, and readable failures."""

import errno
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trainer.vertex.options import ServingOptions, SubmitOptions
from trainer.vertex.requests import Json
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

_CALL_SECONDS = 60  # How long one call may take.
_OPERATION_SECONDS = 7200  # How long a long-running operation, such as a deployment, may take.
_OUTAGE_SECONDS = 900  # How long an outage is waited out, once something has been created.
_FIRST_PAUSE = 1.0  # The seconds before a first retry.
_LOG_IN = "Run 'gcloud auth application-default login'."
# What to tell the user, by HTTP status.
_FIXES = {
    400: "Check the flags.",
    401: _LOG_IN,
    403: "Check --project, that its Vertex AI API is on, and your roles there.",
    404: "Check the name, --project and --region.",
    409: "Check the state of the job or endpoint.",
    429: "Ask for more quota, or for fewer machines.",
}
# The kinds of job, as their names and as the SDK's methods spell them.
_KINDS = {
    "customJobs": "custom_job",
    "hyperparameterTuningJobs": "hyperparameter_tuning_job",
    "batchPredictionJobs": "batch_prediction_job",
}


class Service:
    """A connection to Vertex AI for the project and region that `parent` names.

    `parent` is `projects/PROJECT/locations/REGION`. The login is checked at once, so that one that
    is absent or expired costs no upload.
    """

    def __init__(self, parent: str, api_endpoint: str | None) -> None:
        self._parent = parent
        region = parent.split("/")[3]
        self._address = api_endpoint or f"https://{region}-aiplatform.googleapis.com"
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

    def create_job(self, request: Json) -> Json:
        """Create the kind of job that the request holds, and return it."""
        kind = next(kind for plural, kind in _KINDS.items() if plural[:-1] in request)
        return _as_json(self._call(self._jobs, f"create_{kind}", request))

    def job(self, name: str, *, patient: bool = False) -> Json:
        """Return a job by its full name, or by its id. If `patient`, wait out an outage."""
        # A bare id does not tell the kind of job, so each kind is tried in turn.
        *likelier, last = [name] if "/" in name else [f"{self._parent}/{x}/{name}" for x in _KINDS]
        for candidate in likelier:
            try:
                return self.job(candidate, patient=patient)
            except InputError as error:
                if not isinstance(error.__cause__, NotFound):
                    raise
        patience = _OUTAGE_SECONDS if patient else _CALL_SECONDS
        return self._get(self._jobs, _KINDS[last.split("/")[-2]], last, patience)

    def cancel_job(self, name: str) -> None:
        self._call(self._jobs, f"cancel_{_KINDS[name.split('/')[-2]]}", {"name": name})

    def endpoint(self, name: str) -> Json:
        return self._get(self._endpoints, "endpoint", name)

    def model(self, name: str) -> Json:
        return self._get(self._models, "model", name)

    def upload_model(self, request: Json) -> str:
        """Register a model, and return its name, with its version if it is not the first."""
        reply = self._run(self._models, "upload_model", request, sdk.UploadModelResponse)
        version = f"@{reply.model_version_id}" if "parentModel" in request else ""
        return reply.model + version

    def create_endpoint(self, request: Json) -> str:
        return self._run(self._endpoints, "create_endpoint", request, sdk.Endpoint).name

    def deploy_model(self, request: Json) -> None:
        self._run(self._endpoints, "deploy_model", request, sdk.DeployModelResponse)

    def undeploy_model(self, request: Json) -> None:
        self._run(self._endpoints, "undeploy_model", request, sdk.UndeployModelResponse)

    def _get(self, client: Any, kind: str, name: str, patience: float = _CALL_SECONDS) -> Json:
        """Fetch a resource, and retry for up to `patience` seconds."""
        return _as_json(self._call(client, f"get_{kind}", {"name": name}, _retry(patience)))

    def _run(self, client: Any, method: str, request: Json, result_type: type) -> Any:
        """Start a long-running operation, wait for it, and return its result."""
        # The SDK's REST transport would poll an undocumented /ui/ route, so it gets our own.
        route = {"method": "get", "uri": "/v1/{name=projects/**}"}
        transport = OperationsRestTransport(
            host=self._address,
            credentials=client.transport._credentials,
            http_options={"google.longrunning.Operations.GetOperation": [route]},
        )
        started = self._call(client, method, request).operation
        operations = AbstractOperationsClient(transport=transport)
        operation = from_gapic(started, operations, result_type)
        try:
            with self._explained():
                return operation.result(_OPERATION_SECONDS, _retry(_OUTAGE_SECONDS))
        except InputError as error:
            if operation.operation.done:
                raise
            # Only the poll was refused, so nothing that the operation needs may be cleared away.
            reason = f"it may still succeed, but {error}".removesuffix(".")
            raise OSError(errno.EIO, reason, started.name) from error

    def _call(self, client: Any, method: str, request: Json, retry: Retry | None = None) -> Any:
        """Call an SDK method. Only a read may `retry`, as a repeated creation could make two."""
        request_type = getattr(sdk, f"{method.title().replace('_', '')}Request")
        message = request_type.from_json(json.dumps(request))
        with self._explained():
            return getattr(client, method)(message, retry=retry, timeout=_CALL_SECONDS)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the SDK's errors into an `InputError` if the user can fix them, else `OSError`."""
        try:
            yield
        except GoogleAuthError as error:
            raise InputError(
                f"there are no usable Google credentials, or the login has expired. {_LOG_IN}"
            ) from error
        except GoogleAPICallError as error:
            # The SDK's message starts with the HTTP method and the URL, which are cut off.
            reason = re.sub(r"^[A-Z]+ https?://\S+: ", "", error.message).rstrip(".")
            if error.code in _FIXES:
                raise InputError(f"Vertex AI refused: {reason}. {_FIXES[error.code]}") from error
            raise OSError(errno.EIO, f"Vertex AI failed: {reason}") from error
        except (RequestException, RetryError, TimeoutError) as error:
            reason = "no answer came. See the console for whether the request took effect"
            raise OSError(errno.EIO, reason, self._address) from error


def _retry(seconds: float) -> Retry:
    """Return a retry policy that, unlike the SDK's, also outlasts a 502, a 504 or a timeout."""

    def is_transient(error: Exception) -> bool:
        return isinstance(error, ServerError | RequestException) or if_transient_error(error)

    return Retry(is_transient, initial=_FIRST_PAUSE, timeout=seconds)


def connect(options: SubmitOptions | ServingOptions) -> Service:
    """Connect for a command that starts machines, once their accelerator is known to exist."""
    name = options.accelerator_type
    known = [accelerator.name for accelerator in sdk.AcceleratorType if accelerator]
    if name and name not in known:
        raise InputError(f"there is no --accelerator_type {name}. {suggestion(name, known)}")
    return Service(options.parent, options.api_endpoint)


def _as_json(reply: Any) -> Json:
    return json.loads(type(reply).to_json(reply, use_integers_for_enums=False))
