"""Access to buckets and other URLs, with clear errors, and reads that are never silently short."""

import errno
import io
import logging
import os
from collections.abc import Callable
from typing import IO, Any

import fsspec

from utils.errors import InputError

_READ_AHEAD = 4_000_000  # Bytes in each request, so that small reads do not cost one each.
_LONGEST_REASON = 200  # In characters. A server's error may be a whole page.
_GOOGLE = ("gs://", "gcs://")

logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # It logs a traceback for every refusal.


class Remote:
    """The fsspec file system of a URL. It has all of fsspec's methods, with plainer errors.

    Attributes:
        path: The URL as the file system spells it, such as BUCKET/NAME.
    """

    path: str

    def __init__(self, url: str) -> None:
        self._url = url
        locate = _google_filesystem if url.startswith(_GOOGLE) else fsspec.core.url_to_fs
        try:
            self._filesystem, self.path = locate(url)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {url}: {error}") from error
        if url.startswith(_GOOGLE):
            self._require_login()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Return the file system's method, wrapped so that a failure names the URL and the fix."""

        def guarded(*arguments: Any, **keywords: Any) -> Any:
            try:
                return getattr(self._filesystem, name)(*arguments, **keywords)
            except (FileNotFoundError, IsADirectoryError):
                raise
            except Exception as error:
                raise self._explained(error) from error

        return guarded

    def require_bucket(self) -> None:
        """Raise an `InputError` if the URL lies in a Google bucket that does not exist."""
        if not self._url.startswith(_GOOGLE):
            return
        bucket, _, prefix = self.path.partition("/")
        try:
            # Lists at most one object through Google's JSON API. gcsfs puts the bucket in the `{}`.
            self.call("GET", "b/{}/o", bucket, prefix=prefix, maxResults=1)
        except FileNotFoundError:
            raise InputError(
                f"{self._url}: there is no bucket {bucket!r}. Check its name, or create it."
            ) from None

    def location(self) -> str | None:
        """Return a bucket's region in lower case, or None if the request fails.

        Most IAM roles lack the right to ask.
        """
        try:
            facts = self.call("GET", "b/{}", self.path.partition("/")[0], json_out=True)
        except (InputError, OSError):
            return None
        return facts.get("location", "").lower() or None

    def open_whole(self) -> IO[bytes]:
        """Open the object for reading and seeking. A read that comes back short is an error."""
        facts = self.info(self.path)
        if facts["type"] == "directory":
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if facts.get("contentEncoding") == "gzip":
            raise InputError(
                f"{self._url} is stored with Content-Encoding: gzip, so it cannot be read in "
                "parts. Run 'gcloud storage objects update --clear-content-encoding' on it."
            )
        if facts.get("size") is None:
            raise InputError(f"{self._url} does not state its size. Download it first.")
        return io.BufferedReader(_RangeReader(self, self._url, int(facts["size"])), _READ_AHEAD)

    def _require_login(self) -> None:
        """Refresh Google's token now. Within a request, gcsfs retries a refusal for 30 seconds."""
        try:
            self._filesystem.credentials.maybe_refresh()
        except Exception as error:
            is_outage = getattr(error.__cause__, "retryable", False)
            if is_outage:  # Retries may outlast it.
                return
            self._filesystem.clear_instance_cache()  # So that a notebook finds the next login.
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> Exception:
        """Convert a failure to an `InputError` if access was refused, and else to an OSError."""
        status = getattr(error, "code", None) or getattr(error, "status", None)
        reason = " ".join(str(error).split())[:_LONGEST_REASON] or type(error).__name__
        is_from_login = type(error).__module__.startswith("google.auth")
        forbidden = isinstance(error, PermissionError) or reason.startswith("Forbidden")
        if str(status) in ("401", "403") or forbidden or is_from_login:
            return InputError(
                f"{self._url}: access was refused ({reason}). Check your credentials and their "
                "rights. For gs://, run 'gcloud auth application-default login'."
            )
        return OSError(errno.EIO, reason, self._url)


class _RangeReader(io.RawIOBase):
    """A file that reads an object by ranges, and checks that each brings all of its bytes."""

    def __init__(self, remote: Remote, url: str, size: int) -> None:
        self._remote, self._url, self._size = remote, url, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return self._fetch(self._size)

    def readinto(self, buffer: Any) -> int:
        content = self._fetch(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _fetch(self, most: int) -> bytes:
        """Read the next bytes, up to `most` of them or to the end."""
        end = min(self._position + most, self._size)
        if end <= self._position:
            return b""
        content = self._remote.cat_file(self._remote.path, start=self._position, end=end)
        if len(content) == self._size:  # A server may ignore the range.
            content = content[self._position : end]
        if len(content) != end - self._position:
            reason = (
                f"got {len(content):,} bytes where {end - self._position:,} were due. Try again"
            )
            raise OSError(errno.EIO, reason, self._url)
        self._position = end
        return content


def _google_filesystem(url: str) -> tuple[Any, str]:
    """Return gcsfs's file system, and the URL in its form BUCKET/NAME.

    It uses the plain `GCSFileSystem`, which tests can run against a storage emulator. The class
    that gcsfs registers for gs:// by default is experimental.
    """
    from gcsfs.core import GCSFileSystem

    settings = {}
    if host := os.environ.get("STORAGE_EMULATOR_HOST"):  # No credentials are sought for it.
        settings = {"token": "anon", "endpoint_url": host if "://" in host else f"http://{host}"}
    return GCSFileSystem(use_listings_cache=False, **settings), GCSFileSystem._strip_protocol(url)
