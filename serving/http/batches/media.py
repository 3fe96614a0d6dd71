"""The audio that a batch's line names: an uploaded file, a data URL, or a URL on an allowed host."""

import asyncio
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import PurePosixPath
from typing import Any

import httpx2
import tenacity

from asr.utils import remove_file
from serving.http.batches.file_store import FileStore
from serving.http.errors import ApiError
from serving.http.settings import ServerSettings
from serving.http.uploads import Upload
from serving.urls import without_secrets

AUDIO_FIELDS = ("file_id", "file_url")
MAX_REDIRECTS = 5
MAX_DOWNLOAD_SECONDS = 3600
MAX_ATTEMPTS = 3
_DEFAULT_PORTS = {"http": 80, "https": 443}


@asynccontextmanager
async def audio_of(body: dict[str, Any], files: FileStore, settings: ServerSettings) -> AsyncIterator[Upload]:
    given = [name for name in AUDIO_FIELDS if body.get(name) is not None]
    if len(given) != 1 or not isinstance(source := body[given[0]], str):
        raise ApiError(400, "the body must name its audio by either file_id or file_url", param="file_id")
    if given == ["file_id"]:
        file = await asyncio.to_thread(files.get, source)
        yield Upload(files.path(file.id), file.filename)
        return
    upload = Upload(files.new_path(), "file_url")
    try:
        if source.startswith("data:"):
            await asyncio.to_thread(_decode, source, upload)
        else:
            await _download(source, upload, settings)
        yield upload
    finally:
        remove_file(upload.path)


def _decode(url: str, upload: Upload) -> None:
    header, _, encoded = url.removeprefix("data:").partition(",")
    try:
        data = b64decode("".join(encoded.split()), validate=True) if header.endswith(";base64") else None
    except ValueError:
        data = None
    if data is None:
        raise _refusal("a data URL must look like data:audio/wav;base64,DATA", "invalid_value")
    upload.media_type = header.partition(";")[0].lower()
    upload.path.write_bytes(data)


async def _download(url: str, upload: Upload, settings: ServerSettings) -> None:
    allowed = {name.strip().lower() for names in settings.allowed_media_domains for name in names.split(",")} - {""}

    async def check_host(request: httpx2.Request) -> None:
        """Refuse a host that is not allowed. This runs before every request, so also for each redirect."""
        host, port = request.url.host, request.url.port or _DEFAULT_PORTS.get(request.url.scheme)
        if request.url.scheme not in _DEFAULT_PORTS:
            raise _refusal("file_url must be an http, https or data URL", "invalid_value")
        if not {host, f"{host}:{port}", f"[{host}]:{port}"} & allowed:
            raise _refusal(f"{host}:{port} is not among the server's --allowed-media-domains", "url_not_allowed")

    # Proxies and .netrc are left out: a client's URL must not be sent with the server's credentials.
    client = httpx2.AsyncClient(timeout=settings.idle_seconds, trust_env=False, event_hooks={"request": [check_host]})
    try:
        async with client:
            await _fetch(client, url, upload, settings.max_upload_bytes)
    except httpx2.HTTPStatusError as error:
        raise _download_failed(f"its server answered {error.response.status_code}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, TimeoutError) as error:
        raise _download_failed(str(error) or "it timed out") from None


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.status_code >= 500 or error.response.status_code == 429
    return isinstance(error, httpx2.TransportError)


@tenacity.retry(
    retry=tenacity.retry_if_exception(_may_pass),
    stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
    wait=tenacity.wait_exponential(exp_base=4),
    reraise=True,
)
async def _fetch(client: httpx2.AsyncClient, url: str, upload: Upload, max_bytes: int) -> None:
    """Download, following redirects. The client itself would read each one's body into memory, however large."""
    request = client.build_request("GET", url)
    async with asyncio.timeout(MAX_DOWNLOAD_SECONDS):
        for _ in range(MAX_REDIRECTS + 1):
            request.headers["Accept-Encoding"] = "identity"
            async with aclosing(await client.send(request, stream=True)) as response:
                if not response.next_request:
                    return await _save(response.raise_for_status(), upload, max_bytes)
                request = response.next_request
    raise httpx2.TooManyRedirects(f"it redirects more than {MAX_REDIRECTS} times")


async def _save(response: httpx2.Response, upload: Upload, max_bytes: int) -> None:
    upload.filename = PurePosixPath(response.url.path).name[-100:] or upload.filename
    upload.media_type = response.headers.get("content-type", "").partition(";")[0].lower()
    with upload.path.open("wb") as file:
        async for chunk in response.aiter_raw():
            if file.tell() + len(chunk) > max_bytes:
                message = f"file_url is larger than the limit of {max_bytes:,} bytes"
                raise ApiError(413, message, param="file_url", code="file_too_large")
            await asyncio.to_thread(file.write, chunk)


def _download_failed(cause: str) -> ApiError:
    return _refusal(f"file_url cannot be downloaded: {without_secrets(cause)}", "download_failed")


def _refusal(message: str, code: str) -> ApiError:
    return ApiError(400, message, param="file_url", code=code)
