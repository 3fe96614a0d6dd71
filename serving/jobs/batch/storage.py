"""Files by location: a path on this machine, or a URL that fsspec knows."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import tenacity

from asr import InputError, OptionError

MAX_ATTEMPTS = 4
FIRST_WAIT_SECONDS = 0.5  # each wait is four times the last
STALL_SECONDS = 300
_BLOCK_BYTES = 8 * 2**20
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_VERSION_KEYS = ("ETag", "etag", "LastModified", "Last-Modified", "mtime")  # each kind of store has its own

T = TypeVar("T")


class Stamp(NamedTuple):
    """Changes whenever the file does."""

    size_bytes: int
    version: str  # an ETag or a modification time


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def is_folder(location: str) -> bool:
    if not is_url(location):
        return os.path.isdir(location)
    # A web server's pages pass for folders, and links are no listing.
    return not location.startswith("http") and _with_retries(location, lambda store, path: store.isdir(path))


def stamp_of(location: str) -> Stamp | None:
    """Return a file's stamp, or None if it cannot be reached. Reading it will tell why."""
    try:
        if is_url(location):
            return _stamp_from(_with_retries(location, lambda store, path: store.info(path)))
        status = os.stat(location)
        return Stamp(status.st_size, str(status.st_mtime_ns))
    except OptionError:
        raise
    except (OSError, ValueError, InputError):
        return None


def files_under(folder: str) -> Iterator[tuple[str, Stamp | OSError | None]]:
    """Yield each file's path inside the folder, with forward slashes. Hidden files and folders are left out.

    A subfolder that cannot be read comes with its error.
    """
    if is_url(folder):
        files = _with_retries(folder, _list_objects)
        return (file for file in files if "/." not in f"/{file[0]}" and not file[0].endswith("/"))
    return _walk(folder, "", {os.path.realpath(folder)})


@contextmanager
def on_disk(location: str, scratch: Path | None, suffix: str = "") -> Iterator[Path]:
    """Yield a file's path. One in a store is downloaded for the while, to `scratch` or the temporary folder.

    A fault in the store is an InputError, and one on this machine's disk an OSError.
    """
    if not is_url(location):
        yield Path(location)
        return
    with tempfile.TemporaryDirectory(prefix="sayso-", dir=scratch, ignore_cleanup_errors=True) as folder:
        _download(location, path := Path(folder, f"download{suffix}"))
        yield path


def _download(url: str, path: Path) -> None:
    # In one pass, since not every web server takes fsspec's range requests.
    settings = {"block_size": 0} if url.startswith("http") else {"cache_type": "none"}

    def copy(store: Any, remote_path: str) -> OSError | None:
        with store.open(remote_path, "rb", **settings) as source, path.open("wb", 0) as target:
            while block := source.read(_BLOCK_BYTES):
                try:
                    while block:
                        block = block[target.write(block) :]
                except OSError as error:
                    return error
        return None

    if disk_error := _with_retries(url, copy):
        raise disk_error


def _walk(folder: str, prefix: str, ancestors: set[str]) -> Iterator[tuple[str, Stamp | OSError | None]]:
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        yield prefix, error
        return
    for name in names:
        path = os.path.join(folder, name)
        if not os.path.isdir(path):
            yield prefix + name, stamp_of(path)
        elif (real := os.path.realpath(path)) not in ancestors:  # a link may lead back up
            yield from _walk(path, f"{prefix}{name}/", ancestors | {real})


def _list_objects(store: Any, folder: str) -> list[tuple[str, Stamp | None]]:
    prefix = f"{folder.rstrip('/')}/"
    found = store.find(folder, detail=True)
    return [(name.removeprefix(prefix), _stamp_from(found[name])) for name in sorted(found) if name.startswith(prefix)]


def _stamp_from(info: dict[str, Any]) -> Stamp:
    return Stamp(info.get("size") or 0, next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), ""))


def _with_retries(url: str, action: Callable[[Any, str], T]) -> T:
    store, path = _open_store(url)

    def cause_of(error: BaseException) -> BaseException:
        return error.__cause__ if url.startswith("http") and error.__cause__ else error

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and not _refusal(cause_of(error))),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_WAIT_SECONDS, exp_base=4),
        reraise=True,
    )
    try:
        return retrying(action, store, path)
    except Exception as error:  # every store's client has errors of its own
        cause = cause_of(error)
        raise InputError(f"{url}: {_refusal(cause) or str(cause) or type(cause).__name__}") from error


def _refusal(error: BaseException) -> str | None:
    """Return the cause, if trying again would not help."""
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return "no such file"
    if isinstance(error, PermissionError) or status in (401, 403):
        return f"no permission to read it ({error})"
    return str(error) if type(error).__name__ == "NoCredentialsError" else None


def _http_settings(url: str) -> dict[str, Any]:
    """aiohttp would end any download after 300 s, and would spoil a signature by quoting the URL in its own way."""
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(total=None, sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS)
    client = {"timeout": timeout, "trust_env": True}  # HTTPS_PROXY and the like
    return {"client_kwargs": client, "encoded": "?" in url and url.isascii() and " " not in url}


def _open_store(url: str) -> tuple[Any, str]:
    try:
        import fsspec

        # Not by url_to_fs, which would take :: in a name or an IPv6 address for a chain of URLs.
        kind = fsspec.get_filesystem_class(url.partition("://")[0])
        settings = _http_settings(url) if url.startswith("http") else kind._get_kwargs_from_urls(url)
        return kind(use_listings_cache=False, **settings), kind._strip_protocol(url)
    except ImportError as error:
        advice = "for S3 and HTTP, run pip install '.[s3]' in Sayso's folder"
        raise OptionError(f"cannot read {url}: {error}; {advice}") from error
    except ValueError as error:
        raise InputError(f"{url}: {error}") from error
