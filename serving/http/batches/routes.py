"""OpenAI's Files and Batches routes."""

import asyncio
from typing import Annotated, Literal, TypeVar

from fastapi import APIRouter, Depends, Query
from starlette.responses import FileResponse

from serving.http import openapi
from serving.http.batches.runner import ServerJobs
from serving.http.batches.schemas import Batch, DeletedFile, File, NewBatch, NewFile, Page
from serving.http.errors import ApiError
from serving.http.service import TheService
from serving.http.uploads import TheUpload

Listed = TypeVar("Listed", File, Batch)

_UPLOAD = openapi.request_body({"multipart/form-data": openapi.form(NewFile, file=openapi.FILE)})
_CONTENT = {"content": {"application/octet-stream": {}}, "description": "The file's bytes"}
_TOO_LATE = openapi.errors(404)[404] | {"description": "The batch has ended"}

router = APIRouter(prefix="/v1", tags=["Files and batches"], responses=openapi.errors(400, 404, 503, 507))


async def jobs_of(service: TheService) -> ServerJobs:
    if not service.settings.data_dir:
        raise ApiError(404, "this server keeps no files or batches; start it with --data-dir", code="jobs_disabled")
    if service.jobs is None:
        raise ApiError(503, "the server is still starting", code="starting", headers={"Retry-After": "5"})
    return service.jobs


TheJobs = Annotated[ServerJobs, Depends(jobs_of)]


@router.post("/files", openapi_extra=_UPLOAD, responses=openapi.errors(408, 413, 429))
def create_file(jobs: TheJobs, upload: TheUpload) -> File:
    """Upload a recording, or a batch's lines."""
    fields = NewFile.model_validate(upload.fields)
    return jobs.files.add_upload(upload.path, upload.name, fields.purpose, fields.keep_seconds)


@router.get("/files")
def list_files(
    jobs: TheJobs,
    after: str | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 10_000,
    order: Literal["asc", "desc"] = "desc",
    purpose: str | None = None,
) -> Page[File]:
    """List the files by age."""
    return _page(jobs.files.page(after, limit + 1, order == "desc", purpose), limit)


@router.get("/files/{file_id}")
def retrieve_file(file_id: str, jobs: TheJobs) -> File:
    """Describe a file."""
    return jobs.files.get(file_id)


@router.get("/files/{file_id}/content", response_class=FileResponse, responses={200: _CONTENT})
def download_file(file_id: str, jobs: TheJobs) -> FileResponse:
    """Download a file."""
    file = jobs.files.get(file_id)
    return FileResponse(jobs.files.path(file.id), media_type="application/octet-stream", filename=file.filename)


@router.delete("/files/{file_id}")
def delete_file(file_id: str, jobs: TheJobs) -> DeletedFile:
    """Delete a file now."""
    jobs.files.delete(jobs.files.get(file_id).id)
    return DeletedFile(id=file_id)


@router.post("/batches")
async def create_batch(request: NewBatch, jobs: TheJobs) -> Batch:
    """Start on an uploaded file of lines. If the file cannot be used, the batch is `failed` and `errors` says why."""
    batch = await asyncio.to_thread(jobs.batches.create, request)
    jobs.wake()
    return batch


@router.get("/batches")
def list_batches(
    jobs: TheJobs, after: str | None = None, limit: Annotated[int, Query(ge=1, le=100)] = 20
) -> Page[Batch]:
    """List the batches, newest first."""
    return _page(jobs.batches.page(after, limit + 1), limit)


@router.get("/batches/{batch_id}")
def retrieve_batch(batch_id: str, jobs: TheJobs) -> Batch:
    """See how far a batch has come."""
    return jobs.batches.get(batch_id)


@router.post("/batches/{batch_id}/cancel", responses={409: _TOO_LATE})
async def cancel_batch(batch_id: str, jobs: TheJobs) -> Batch:
    """Stop a batch. The lines that have ended keep their results."""
    batch = await asyncio.to_thread(jobs.batches.cancel, batch_id)
    jobs.wake()
    return batch


def _page(found: list[Listed], limit: int) -> Page[Listed]:
    """Return a page of a list. `found` has one item more than the limit if there is another page."""
    data = found[:limit]
    first_id, last_id = (data[0].id, data[-1].id) if data else (None, None)
    return Page(data=data, has_more=len(found) > limit, first_id=first_id, last_id=last_id)
