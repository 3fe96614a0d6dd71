"""Every failure in an error envelope: OpenAI's, unless the route has another server's protocol."""

import asyncio
import errno
import logging
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from typing_extensions import TypedDict

from asr import EngineCrashError, InputError, MemoryBudgetError, OptionError, SaysoError
from serving.jobs.database import StorageError

log = logging.getLogger("sayso.http")

HUNG_UP = 499  # nginx's status for a client that has left: it is logged and counted, and reaches nobody
MAX_MESSAGE_CHARACTERS = 1000  # a message may quote what the client sent
_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


class ErrorDetail(TypedDict):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorReply(TypedDict):
    error: ErrorDetail


Envelope = Callable[["ApiError", str], JSONResponse]  # takes the request's id too


@dataclass
class RequestNote:
    """What a request's line in the log learns from deep inside it."""

    request_id: str
    envelope: Envelope | None = None
    failure: "ApiError | None" = None  # the last that its client was told of, maybe in a stream or a socket


request_note: ContextVar[RequestNote | None] = ContextVar("request_note", default=None)


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message[:MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode())
        self.status, self.param, self.code, self.headers = status, param, code, headers

    @property
    def body(self) -> ErrorReply:
        kind = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    @property
    def logged_code(self) -> str:
        """Its code, or its status in words. Never its message, which may quote what the client sent."""
        return self.code or ("hung_up" if self.status == HUNG_UP else HTTPStatus(self.status).name.lower())

    def note(self) -> None:
        if note := request_note.get():
            note.failure = self

    def response(self) -> JSONResponse:
        self.note()
        if (note := request_note.get()) and note.envelope:
            return note.envelope(self, note.request_id)
        return JSONResponse(self.body, self.status, self.headers)


def as_api_error(error: BaseException) -> ApiError:
    """Return what the client is told. A fault of our own is logged, and its details stay in the log."""
    failure = _translated(error)
    failure.note()
    return failure


def _translated(error: BaseException) -> ApiError:
    match error:
        case ApiError():
            return error
        case OptionError():
            return ApiError(400, str(error), param=error.option, code="invalid_value")
        case ValidationError() | RequestValidationError():
            return invalid_field(error.errors()[0])
        case InputError():
            return ApiError(400, str(error), param="file", code="invalid_audio")
        case MemoryBudgetError():
            return ApiError(400, str(error), code="memory_budget_exceeded")
        case EngineCrashError():  # the header keeps OpenAI's clients from sending a poisonous file again
            return ApiError(500, str(error), code="engine_crashed", headers={"X-Should-Retry": "false"})
        case HTTPException():
            return ApiError(error.status_code, error.detail, headers=error.headers)
        case ClientDisconnect():
            return ApiError(HUNG_UP, "the client hung up")
        case asyncio.CancelledError():  # by the server, when its time to drain has run out
            return ApiError(503, "the server is shutting down", code="shutting_down")
        case StorageError():
            return ApiError(507, "the server cannot write to its data folder; is the disk full?", code="disk_full")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return ApiError(507, "the server has no disk space left", code="disk_full")
    note = request_note.get()
    log.error("A request failed%s", f": {note.request_id}" if note else "", exc_info=error)
    return ApiError(500, str(error) if isinstance(error, SaysoError) else "the server failed; its log has the cause")


def invalid_field(fault: Mapping) -> ApiError:
    """Return the error for one of pydantic's error records."""
    name = ".".join(part for part in fault["loc"] if isinstance(part, str) and part not in ("body", "query", "path"))
    return ApiError(400, f"{name or 'the request'}: {fault['msg']}", param=name or None, code="invalid_value")
