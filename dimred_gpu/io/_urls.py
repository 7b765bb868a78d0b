"""Files at URLs, through fsspec. Credentials stay out of everything that is shown or stored."""

from __future__ import annotations

import errno
import hashlib
import io
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote

from .._errors import DataError, ParameterError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# A password may hold a slash, but a port is not a password.
_URL = re.compile(r"(?s)(?P<scheme>[a-zA-Z][\w+.:-]+)://(?:(?P<user>[^/?]*|[^/:]*:(?!\d+/)[^@]*)@)?(?P<rest>.*)")
_PACKAGES = {
    "s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs",
    "hf": "huggingface_hub", "http": "aiohttp requests", "https": "aiohttp requests",
}  # fmt: skip
_STAMPS = ("ETag", "etag", "generation", "blob_id", "Last-Modified", "LastModified", "mtime", "created")
_LEAST_REQUEST, _LARGEST_REQUEST = 1 << 17, 1 << 23
_PAUSES = (0.0, 0.2, 1.0)  # seconds before each attempt at a request


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def _is_web(url: str) -> bool:
    """Then "?" begins a query, where in other URLs it is a wildcard."""
    return url.lower().startswith(("http://", "https://"))


def shown(path: str) -> str:
    """The path less a user, a password and a query, which is where signed links keep their keys."""
    if len(chain := re.split(r"::(?=\w+://)", path)) > 1:  # as in zip://x.csv::https://host/x.zip
        return "::".join(map(shown, chain))
    if not (url := _URL.match(path)):
        return path
    return f"{url['scheme']}://" + re.split("[?#]" if _is_web(path) else r"\?[\w-]+=", url["rest"])[0]


def _without_credentials(message: str, url: str) -> str:
    message = re.sub(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*", "", message)
    user = match["user"] if (match := _URL.match(url)) else None
    for secret in re.split("[:&]", f"{user or ''}&{url.partition('?')[2]}"):
        if len(secret := secret.split("=", 1)[-1]) > 3:
            message = message.replace(secret, "...").replace(unquote(secret), "...")
    return message


@contextmanager
def reaching(url: str, verb: str = "read") -> Iterator[tuple[AbstractFileSystem, str]]:
    """The driver and its name for the URL. Drivers' errors share no base, and a traceback of one may hold a key."""
    scheme = url.partition("://")[0].lower()
    try:
        from fsspec import available_protocols, url_to_fs

        if is_url(url) and scheme not in available_protocols():
            raise ParameterError(
                f"{shown(url)}: no driver of fsspec knows {scheme}://. Try s3://, gs://, hf:// or https://."
            )
        yield url_to_fs(url, use_listings_cache=False)  # a cached listing would hide a change
    except (DataError, ParameterError, MemoryError):
        raise
    except ImportError as error:
        remedy = f"Run: pip install fsspec {_PACKAGES[scheme]}" if scheme in _PACKAGES else f"{error}."
        raise ParameterError(f"{scheme}:// needs a driver, on a cluster's workers too. {remedy}") from None
    except Exception as error:
        cause = error.__cause__ or error  # over HTTP, every failure is "not found"
        status = getattr(cause, "status", None)
        if isinstance(error, FileNotFoundError) and (status == 404 or not _is_web(url)):
            raise FileNotFoundError(errno.ENOENT, "No such file", shown(url)) from None
        if isinstance(error, PermissionError) or status in (401, 403):
            raise PermissionError(errno.EACCES, "Access was refused, so check your credentials", shown(url)) from None
        detail = _without_credentials(" ".join(f"{type(cause).__name__}: {cause}".split()), url)[:300]
        raise DataError(f"{shown(url)} could not be {verb} ({detail}). Check the connection, and try again.") from None


def status(url: str) -> tuple[int, str, bool]:
    """The size (-1 if the server keeps it back), a stamp that changes with the contents, and whether it is a folder."""
    with reaching(url) as (driver, path):
        # Otherwise Hugging Face's driver lists the whole folder, and leaves out the stamp.
        info = driver.info(path, **({"refresh": True, "expand_info": True} if url.startswith("hf:") else {}))
    return -1 if info["size"] is None else info["size"], _stamp(info), info["type"] == "directory"


def tree_status(folder: str) -> tuple[int, str]:
    """The size and a stamp of everything in a folder, which may be a local one."""
    with reaching(folder) as (driver, path):
        files = driver.find(path, detail=True)
    stamps = sorted((name, info["size"], _stamp(info)) for name, info in files.items())
    return sum(size or 0 for _, size, _ in stamps), hashlib.sha256(ascii(stamps).encode()).hexdigest()


def _stamp(info: Mapping[str, object]) -> str:
    return str(next((info[key] for key in _STAMPS if info.get(key)), ""))


def serves_ranges(url: str, size: int) -> bool:
    """A simple web server can only send a file whole."""
    if not _is_web(url) or size < 3:
        return size >= 0
    with reaching(url) as (driver, path), driver.open(path, cache_type="none") as stream:
        try:
            stream.seek(1)
            stream.read(1)
        except ValueError:
            return False
    return True


def download(url: str, copy: IO[bytes]) -> None:
    with reaching(url) as (driver, path), driver.open(path, block_size=0) as stream:
        while block := stream.read(_LARGEST_REQUEST):
            copy.write(block)


class RemoteBytes(io.RawIOBase):
    """Requests grow while the reading is in order, so that a look at a header is cheap and a whole pass is quick."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size = url, size
        self._position, self._start, self._held = 0, 0, b""
        with reaching(url) as (driver, path):
            self._remote = driver.open(path, cache_type="none", size=size)

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._position >= self._size:
            return 0
        if not 0 <= (offset := self._position - self._start) < len(self._held):
            ahead = 2 * offset if offset == len(self._held) else 0
            count = min(max(ahead, len(buffer), _LEAST_REQUEST), _LARGEST_REQUEST, self._size - self._position)
            self._start, self._held, offset = self._position, self._requested(count), 0
        data = memoryview(self._held)[offset : offset + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _requested(self, count: int) -> bytes:
        for pause in _PAUSES:
            time.sleep(pause)
            try:
                with reaching(self._url):
                    self._remote.seek(self._position)
                    if len(data := self._remote.read(count)) == count:
                        return data
                    raise ConnectionError(f"{len(data):,} of {count:,} bytes came")
            except DataError as error:
                failure = error
        raise failure


def sibling(path: str, name: str) -> str:
    """The path or URL of another file in the same folder."""
    address, mark, query = path.partition("?") if _is_web(path) else (path, "", "")
    return f"{address.removesuffix(os.path.basename(address))}{name}{mark}{query}"


def matches(pattern: str) -> list[str]:
    if not re.search(r"[*[?]", shown(pattern)):
        return [pattern]
    with reaching(pattern) as (driver, path):
        return [
            pattern.removesuffix(path) + match if pattern.endswith(path) else driver.unstrip_protocol(match)
            for match in driver.glob(path)
        ]


def names_in(folder: str) -> list[str]:
    with reaching(folder) as (driver, path):
        entries = (entry.rstrip("/") for entry in driver.ls(path, detail=False))
        return [entry.rpartition("/")[2] for entry in entries if entry != path.rstrip("/")]


def upload(draft: Path, url: str) -> None:
    with reaching(url, "written") as (driver, path):
        driver.put_file(str(draft), path)


def check_writable(url: str) -> None:
    if _is_web(url):
        raise ParameterError(f"{shown(url)} cannot be written, as HTTP is for reading. Name a file or a bucket.")
    with reaching(url, "written"):
        pass
