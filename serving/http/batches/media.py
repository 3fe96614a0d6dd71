"""The audio that a request or a batch's line names: an uploaded file, a data URL, or a URL on an allowed host."""

import asyncio
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import PurePosixPath
from typing import Any

import httpx2
import tenacity

from asr.utils import remove_file
from serving.http.batches.file_store import FileStore
from serving.http.batches.outbound import AllowedHosts
from serving.http.errors import ApiError
from serving.http.settings import ServerSettings
from serving.http.uploads import RawAudio, Upload
from serving.urls import without_secrets

AUDIO_FIELDS = ("file_id", "file_url")
MAX_DOWNLOAD_SECONDS = 3600
MAX_ATTEMPTS = 3


@asynccontextmanager
async def audio_of(
    body: dict[str, Any], files: FileStore, settings: ServerSettings, raw: RawAudio | None = None
) -> AsyncIterator[Upload]:
    given = [name for name in AUDIO_FIELDS if body.get(name) is not None]
    if len(given) != 1 or not isinstance(source := body[given[0]], str):
        raise ApiError(400, "the body must name its audio by either file_id or file_url", param="file_id")
    if given == ["file_id"]:
        file = await asyncio.to_thread(files.get, source)
        yield Upload(files.path(file.id), file.filename, raw=raw)
        return
    upload = Upload(files.new_path(), raw=raw)
    try:
        await fetch(source, upload, settings)
        yield upload
    finally:
        remove_file(upload.path)


def check_url(url: str, settings: ServerSettings) -> None:
    """Refuse a URL that would not be fetched."""
    if not url.startswith("data:"):
        _hosts(settings).check(url)


async def fetch(url: str, upload: Upload, settings: ServerSettings) -> None:
    """Write what a URL holds to the upload's file."""
    upload.filename = "file_url"
    if url.startswith("data:"):
        return await asyncio.to_thread(_decode, url, upload)
    try:
        await _download(url, upload, settings)
    except httpx2.HTTPStatusError as error:
        raise _download_failed(f"its server answered {error.response.status_code}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, TimeoutError) as error:
        raise _download_failed(str(error) or "it timed out") from None


def _hosts(settings: ServerSettings) -> AllowedHosts:
    return AllowedHosts(settings.allowed_media_domains, "--allowed-media-domains", "file_url")


def _decode(url: str, upload: Upload) -> None:
    header, _, encoded = url.removeprefix("data:").partition(",")
    try:
        data = b64decode("".join(encoded.split()), validate=True) if header.endswith(";base64") else None
    except ValueError:
        data = None
    if data is None:
        raise _refusal("a data URL must look like data:audio/wav;base64,DATA", "invalid_value")
    upload.media_type = header.partition(";")[0].lower()
    with upload.path.open("wb") as file:
        upload.write_audio(file, data)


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
async def _download(url: str, upload: Upload, settings: ServerSettings) -> None:
    async with (
        asyncio.timeout(MAX_DOWNLOAD_SECONDS),
        _hosts(settings).request("GET", url, settings.idle_seconds) as response,
    ):
        await _save(response, upload, settings.max_upload_bytes)


async def _save(response: httpx2.Response, upload: Upload, max_bytes: int) -> None:
    upload.filename = PurePosixPath(response.url.path).name[-100:] or upload.filename
    upload.media_type = response.headers.get("content-type", "").partition(";")[0].lower()
    with upload.path.open("wb") as file:
        async for chunk in response.aiter_raw():
            if file.tell() + len(chunk) > max_bytes:
                message = f"the audio is larger than the limit of {max_bytes:,} bytes"
                raise ApiError(413, message, param="file_url", code="file_too_large")
            await asyncio.to_thread(upload.write_audio, file, chunk)


def _download_failed(cause: str) -> ApiError:
    return _refusal(f"the audio cannot be downloaded: {without_secrets(cause)}", "download_failed")


def _refusal(message: str, code: str) -> ApiError:
    return ApiError(400, message, param="file_url", code=code)
