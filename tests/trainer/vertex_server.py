"""A stand-in for Vertex AI's REST API, on loopback. It records what the SDK sends."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PARENT = "projects/p1/locations/europe-west4"
PENDING, RUNNING, SUCCEEDED, FAILED = 2, 3, 4, 5
_TYPE = "type.googleapis.com/google.cloud.aiplatform.v1."


class VertexServer(ThreadingHTTPServer):
    """`changes` alter the job, one at each look. `refusals` and `failures` are by path.

    `outages` are statuses for the next looks, or None for a lost connection. There is one model,
    7, with its `versions`, and one `endpoint`, 8.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posted, self.jobs, self.changes, self.refusals, self.failures = {}, {}, [], {}, {}
        self.outages, self.operations, self.versions = [], [], []
        self.endpoint = {"name": f"{PARENT}/endpoints/8", "deployedModels": [], "trafficSplit": {}}
        self.flags = ["--api_endpoint", f"http://127.0.0.1:{self.server_port}"]

    def post(self, path, body):
        self.posted[path] = body
        if path.endswith(":cancel"):
            return {}
        if path.endswith("Jobs"):
            self.jobs[f"{path}/42"] = body | {"name": f"{PARENT}/{path}/42", "state": PENDING}
            return self.jobs[f"{path}/42"]
        ending = {"error": self.failures.get(path)}
        if path not in self.failures:
            kind, response = getattr(self, f"_{path.rpartition(':')[2]}")(body)
            ending = {"response": {"@type": _TYPE + kind} | response}
        self.operations.append(ending)
        return {"name": f"{PARENT}/operations/{len(self.operations)}"}

    def get(self, path):
        kind, _, name = path.partition("/")
        if kind == "operations":
            return {"name": f"{PARENT}/{path}", "done": True} | self.operations[int(name) - 1]
        if path.startswith("models/7") and self.versions:
            return self.versions[int(name.partition("@")[2] or 1) - 1]
        if path in self.jobs and self.changes:
            self.jobs[path] |= self.changes.pop(0)
        return self.endpoint if path == "endpoints/8" else self.jobs.get(path)

    def _upload(self, body):
        self.versions = [*self.versions * ("parentModel" in body), body["model"]]
        version = str(len(self.versions))
        self.versions[-1] = body["model"] | {"versionId": version}
        return "UploadModelResponse", {"model": f"{PARENT}/models/7", "modelVersionId": version}

    def _endpoints(self, _):
        return "Endpoint", self.endpoint

    def _deployModel(self, body):
        number, model = 100 + len(self.operations), body["deployedModel"]["model"]
        own = {"id": str(number), "model": model, "modelVersionId": model.partition("@")[2] or "1"}
        self.endpoint["deployedModels"].append(own | {"createTime": f"2{number}-01-01T00:00:00Z"})
        self._route({str(int(x) or number): share for x, share in body["trafficSplit"].items()})
        return "DeployModelResponse", {}

    def _undeployModel(self, body):
        models = self.endpoint["deployedModels"]
        models.remove(next(each for each in models if each["id"] == body["deployedModelId"]))
        self._route(body.get("trafficSplit", {}))
        return "UndeployModelResponse", {}

    def _route(self, traffic):
        deployed = {each["id"] for each in self.endpoint["deployedModels"]}
        assert sum(traffic.values()) == 100 * bool(deployed) and deployed >= traffic.keys()
        self.endpoint["trafficSplit"] = traffic


@contextmanager
def running():
    with VertexServer() as stand_in:
        threading.Thread(target=stand_in.serve_forever, args=[0.01], daemon=True).start()
        yield stand_in
        stand_in.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if status := self.server.outages.pop(0) if self.server.outages else 200:
            self._reply(self.server.get, status)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._reply(lambda path: self.server.post(path, body))

    def _reply(self, answer, usual=200):
        path = unquote(self.path.partition("?")[0]).removeprefix(f"/v1/{PARENT}/")
        status = self.server.refusals.get(path, usual)
        content = answer(path) if status == 200 else None
        if content is None:
            status = 404 if status == 200 else status
            content = {"error": {"code": status, "message": f"No {path} for you."}}
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
