"""Local paths and fsspec URLs behind one interface. Nothing half-written is ever visible."""

import codecs
import errno
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import fsspec

from utils.errors import InputError, naming_full_disk
from utils.remote import Remote

MOUNTED_BUCKETS = "/gcs/"  # Where Vertex AI mounts Cloud Storage buckets as local folders.
PARTIAL = r"\.[0-9a-f]{8}\.partial"  # How the name of a file ends while it is being written.
_NO_SUCH_PATH = (errno.ENOTDIR, errno.ENAMETOOLONG)
# A text is UTF-16 if, within its first so many bytes, over this share of the bytes at odd positions
# or of those at even positions is 0.
_SNIFFED_BYTES, _UTF16_ZERO_SHARE = 200, 0.7


def is_local(path: str) -> bool:
    """Tell whether a path is on this machine, and not the URL of a bucket or a server."""
    return "://" not in path or path.startswith("file://")


def locate(path: str) -> tuple[Any, str]:
    """Return a path's fsspec file system, and the path as that file system spells it."""
    if is_local(path):
        filesystem = fsspec.filesystem("file")
        return filesystem, filesystem._strip_protocol(path)
    remote = Remote(path)
    return remote, remote.path


def missing(path: str, problem: str) -> InputError:
    """Return the error for a path where nothing is, whose message is the path and the `problem`.

    If its whole bucket is missing, that error is raised at once.
    """
    if not is_local(path):
        Remote(path).require_bucket()
    return InputError(f"{path}{problem}")


def absolute(path: str) -> str:
    """Return one spelling for a place, whatever the working folder and the links on the way."""
    if is_local(path):
        return os.path.realpath(locate(path)[1])
    return re.sub("^gcs://", "gs://", path).rstrip("/")


def name_within(folder: str, path: str) -> str | None:
    """Return the path from a folder to a file below it, or None if the file lies elsewhere."""
    start, whole = f"{absolute(folder).rstrip('/')}/", absolute(path)
    return whole.removeprefix(start) if whole.startswith(start) else None


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def _facts(path: str) -> dict[str, Any] | None:
    """Return fsspec's `info` for a path, or None if nothing is there.

    A failure is raised, whereas fsspec's `exists` and `isdir` would answer False.
    """
    filesystem, native_path = locate(path)
    try:
        return filesystem.info(native_path)
    except OSError as error:
        if isinstance(error, FileNotFoundError) or error.errno in _NO_SUCH_PATH:
            return None
        if isinstance(error, PermissionError):
            raise InputError(f"cannot read {path}: {error.strerror or error}.") from error
        raise


def exists(path: str) -> bool:
    return _facts(path) is not None


def is_folder(path: str) -> bool:
    if path.startswith(("http://", "https://")):  # Over HTTP, a folder is a page of links.
        filesystem, native_path = locate(path)
        return filesystem.isdir(native_path)
    return (_facts(path) or {}).get("type") == "directory"


def is_file(path: str) -> bool:
    """Tell whether a regular file is there, as against a folder, a pipe or a terminal."""
    if is_local(path):
        return os.path.isfile(locate(path)[1])
    return (_facts(path) or {}).get("type") == "file"


def size(path: str) -> int:
    """Return a file's size in bytes, or 0 if that is unknown."""
    filesystem, native_path = locate(path)
    return filesystem.info(native_path).get("size") or 0


def stamp(path: str) -> object:
    """Return a value that changes when the file is written or deleted."""
    facts = _facts(path)
    return facts and [facts.get(name) for name in ("size", "mtime", "generation", "ETag")]


def children(folder: str) -> list[str]:
    """Return the sorted names directly inside a folder, or none if there is no such folder."""
    filesystem, native_path = locate(folder)
    filesystem.invalidate_cache(native_path)
    if not is_folder(folder):
        return []
    paths = {path.rstrip("/") for path in filesystem.ls(native_path, detail=False)}
    return sorted(path.rsplit("/", 1)[-1] for path in paths - {native_path.rstrip("/")})


def files_under(folder: str) -> list[str]:
    """Return the sorted paths of all files below a folder, relative to it.

    The `folder/` objects that Google's console makes are left out.
    """
    filesystem, native_path = locate(folder)
    paths = _walk(native_path) if is_local(folder) else filesystem.find(native_path)
    return sorted(path[len(native_path) :].lstrip("/") for path in paths if not path.endswith("/"))


def _walk(folder: str) -> list[str]:
    """Return the files below a local folder. A folder that cannot be listed is an error.

    fsspec's `find` would pass over such a folder. Here it is passed over only if it is `lost+found`
    or hidden, which means that a name in its path below `folder` starts with `.` or `_`.
    """

    def refuse(error: OSError) -> None:
        if not re.search(r"/[._]|/lost\+found$", error.filename[len(folder) :]):
            raise error

    paths = []
    for parent, folders, files in os.walk(folder, onerror=refuse):
        links = (name for name in folders if os.path.islink(join(parent, name)))
        # A link to a folder is listed as a file, so that reading it fails and nothing goes unseen.
        paths += [join(parent, name) for name in (*files, *links)]
    return paths


def remove(path: str) -> None:
    """Delete a file, if it exists."""
    filesystem, native_path = locate(path)
    with suppress(FileNotFoundError):
        filesystem.rm_file(native_path)


def open_binary(path: str) -> IO[bytes]:
    """Open a file for reading, with an `InputError` if it is missing or unreadable."""
    filesystem, native_path = locate(path)
    try:
        return open(native_path, "rb") if is_local(path) else filesystem.open_whole()
    except FileNotFoundError as error:
        raise missing(path, ": no such file.") from error
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from error


def read_text(path: str) -> str:
    """Read a small text file, in any of the encodings that editors save."""
    with open_binary(path) as file:
        content = file.read()
    *likelier, last = likely_encodings(content)
    for encoding in likelier:
        with suppress(UnicodeDecodeError):
            return content.decode(encoding).removeprefix("\ufeff")
    return content.decode(last, errors="replace")


def likely_encodings(start: bytes) -> list[str]:
    """Return the encodings to try, in order, for a text that begins with these bytes.

    Statistical detectors misread short cp1252 files, and need the whole of a long one.
    """
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return ["utf-32"]
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    for name, offset in (("utf-16-le", 1), ("utf-16-be", 0)):
        high_bytes = start[offset:_SNIFFED_BYTES:2]
        if high_bytes.count(0) > _UTF16_ZERO_SHARE * len(high_bytes):
            return [name]
    return ["utf-8", "cp1252"]


def make_folder(folder: str) -> None:
    """Create a local folder with its parents. A bucket needs no folders, but must exist."""
    if not is_local(folder):
        Remote(folder).require_bucket()
        return
    try:
        os.makedirs(locate(folder)[1], exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot create the folder {folder}: {error.strerror}.") from error


@contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """Write a file aside, and put it in place only if the block ends without an error."""
    native_path = locate(path)[1]
    if not is_local(path):
        with tempfile.TemporaryFile() as staged:
            yield staged
            staged.flush()
            staged.seek(0)
            copy_file(f"/dev/fd/{staged.fileno()}", path)
        return
    if os.path.isdir(native_path):
        raise InputError(f"{path} is a folder. Name a file to write.")
    if os.path.exists(native_path) and not os.path.isfile(native_path):
        with open(native_path, "wb") as device:  # A pipe or /dev/null must not be replaced.
            yield device
        return
    final = Path(native_path).resolve()
    make_folder(str(final.parent))
    aside = final.with_name(f".{final.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with naming_full_disk(path), aside.open("xb") as file:
            yield file
        aside.replace(final)
    finally:
        aside.unlink(missing_ok=True)


@contextmanager
def staging_folder(parent: str, owner: str | None = None) -> Iterator[Path]:
    """Yield an empty local folder that `publish_folder` can move into `parent`.

    `owner` is any text that identifies the caller. The same owner gets the same folder each time,
    and so clears what it left when it was killed.
    """
    make_folder(parent)
    beside = locate(parent)[1] if is_local(parent) else tempfile.gettempdir()
    token = uuid.uuid5(uuid.NAMESPACE_URL, owner) if owner else uuid.uuid4()
    staged = Path(beside, f".{token.hex[:8]}.partial")
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(mode=0o777 if is_local(parent) else 0o700)
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def renames_whole(folder: str) -> bool:
    """Tell whether a folder can appear at this path in one step. In a bucket it cannot."""
    return is_local(folder) and not absolute(folder).startswith(MOUNTED_BUCKETS)


def publish_folder(staged: Path, destination: str, *, marker: str) -> None:
    """Move a staged folder to its destination, in one step if possible, or by `copy_folder`."""
    if renames_whole(destination):
        staged.rename(locate(destination)[1])
    else:
        copy_folder(staged, destination, marker=marker)


def copy_folder(source: Path, destination: str, *, marker: str) -> None:
    """Copy a folder file by file.

    The file named `marker` is removed first and copied last, so it shows that the rest is whole.
    """
    if exists(join(destination, marker)):
        remove(join(destination, marker))
    files = [path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()]
    for name in sorted(files, key=lambda name: name == marker):
        copy_file(str(source / name), join(destination, name))


def copy_file(source: str, destination: str) -> None:
    """Copy a local file to a local path or a URL."""
    if is_local(destination):
        with open_binary(source) as original, writing(destination) as copy:
            shutil.copyfileobj(original, copy)
        return
    filesystem, native_path = locate(destination)
    try:
        filesystem.put_file(locate(source)[1], native_path)
    except FileNotFoundError as error:
        raise missing(destination, " cannot be written.") from error


@contextmanager
def local_folder(folder: str) -> Iterator[str]:
    """Yield the path of a local folder, or of a temporary copy of a remote one."""
    if is_local(folder):
        yield locate(folder)[1]
        return
    with tempfile.TemporaryDirectory() as copy:
        for name in files_under(folder):
            target = Path(copy, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            with open_binary(join(folder, name)) as source:
                target.write_bytes(source.read())
        yield copy


def write_json(path: str, content: Any) -> None:
    """Write a JSON file in UTF-8. NaN and infinities are refused."""
    with writing(path) as file:
        text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
        file.write(text.encode() + b"\n")
