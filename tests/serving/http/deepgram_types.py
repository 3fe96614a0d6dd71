"""Deepgram's SDK builds its types without checking them, so the tests check each reply against them here."""

from deepgram.listen.v1.socket_client import V1SocketClientResponse
from deepgram.types import ErrorResponseLegacyError, ListenV1Response
from pydantic import TypeAdapter

_MESSAGE = TypeAdapter(V1SocketClientResponse)


def checked(reply) -> dict:
    """A recording's reply, from the SDK or as JSON."""
    document = reply if isinstance(reply, dict) else reply.model_dump(exclude_unset=True)
    ListenV1Response.model_validate(document)
    return document


def checked_message(message) -> dict:
    document = message if isinstance(message, dict) else message.model_dump(exclude_unset=True)
    assert _MESSAGE.validate_python(document).type == document["type"]
    return document


def checked_error(body: dict) -> str:
    """Its code."""
    error = ErrorResponseLegacyError.model_validate(body)
    assert error.err_msg and error.request_id and not error.model_extra
    return error.err_code


def best(reply: dict, channel: int = 0) -> dict:
    return reply["results"]["channels"][channel]["alternatives"][0]
