"""The flags of `tabkiln serve`."""

import os

from pydantic import model_validator

from utils.options import ByteCount, Options, option


class ServeOptions(Options):
    """Server"""

    host: str = option("127.0.0.1", "The address to listen on. On Vertex AI, 0.0.0.0.")
    port: int = option(8501, "0 takes any free port. On Vertex AI, AIP_HTTP_PORT.", ge=0, lt=2**16)
    workers: int = option(1, "Processes that share the port. Each holds the model.", ge=1, le=256)
    # A near key differs from a column's name only in case, spaces, `_`, `-` and `.`.
    strict: bool = option(False, "Refuse requests with absent columns, or unknown or near keys.")
    max_request_size: ByteCount = option(
        16_000_000, "The largest body once inflated, such as 50MB.", ge=1
    )
    upload_timeout: float = option(30, "Seconds for which a body may stall, before a 408.", gt=0)

    @model_validator(mode="before")
    @classmethod
    def _with_vertex_defaults(cls, flags: dict[str, str]) -> dict[str, str]:
        """On Vertex AI, listen on all addresses at the port that it names. Given flags win."""
        port = os.environ.get("AIP_HTTP_PORT")
        return {"host": "0.0.0.0", "port": port} | flags if port else flags
