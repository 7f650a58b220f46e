"""A request and its reply as plain data, which can be sent to another process."""

from dataclasses import dataclass

from trainer.serving.gaps import Gaps
from utils.errors import InputError


@dataclass(frozen=True)
class RawRequest:
    """An HTTP request whose body has been received, but not yet decoded.

    Attributes:
        verb: What it asks for, such as "predict" or "explain".
        body: The body, after any gzip is undone.
        strict: Whether to refuse it if its keys are not exactly the model's columns.
        is_csv: Whether the body is CSV, and not JSON.
        charset: The character set that a CSV body's `Content-Type` names, if any.
        signature: The URL's `signature_name`, which says what cells a CSV line has.
    """

    verb: str
    body: bytes
    strict: bool
    is_csv: bool
    charset: str | None
    signature: str | None


@dataclass(frozen=True)
class Reply:
    """A successful response.

    Attributes:
        body: Its JSON text.
        gaps: The request's counts of rows, missing values and unseen categories, for /metrics.
    """

    body: str
    gaps: Gaps


class RequestTooLarge(InputError):
    """The request is valid, but over a limit. It gets the status 413."""
