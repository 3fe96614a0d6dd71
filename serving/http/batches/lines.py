"""The lines of a batch's input and output files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from serving.http.batches.schemas import Fault
from serving.http.errors import invalid_field
from serving.http.request_log import new_id
from serving.http.uploads import MAX_JSON_BYTES

MAX_LINES = 50_000
MAX_FILE_BYTES = 200 * 2**20
MAX_FAULTS = 100


class InputLine(BaseModel):
    custom_id: str = Field(min_length=1, max_length=512)
    method: Literal["POST"]
    url: str
    body: dict[str, Any]


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if content := line.removeprefix("\ufeff".encode()).strip():
                yield number, content


def find_faults(path: Path, endpoint: str) -> list[Fault]:
    """Return what makes the whole file unusable. A fault inside a line's body fails that line alone, when it runs."""
    if path.stat().st_size > MAX_FILE_BYTES:
        advice = "upload the audio apart, and name it by file_id"
        return [Fault(code="file_too_large", message=f"the file has more than {MAX_FILE_BYTES:,} bytes; {advice}")]
    faults: list[Fault] = []
    custom_ids: set[str] = set()
    for count, (number, content) in enumerate(numbered_lines(path), start=1):
        if count > MAX_LINES:
            return [Fault(code="too_many_lines", message=f"a batch may have at most {MAX_LINES:,} lines", line=number)]
        if fault := _fault_in(content, endpoint, custom_ids):
            faults.append(fault.model_copy(update={"line": number}))
        if len(faults) == MAX_FAULTS:
            break
    return faults if faults or custom_ids else [Fault(code="empty_file", message="the file has no lines")]


def answered(line: InputLine, status: int, body: object, warnings: Sequence[object] = ()) -> bytes:
    response = {"status_code": status, "request_id": new_id("req"), "body": body, "warnings": warnings}
    return _output(line, response, None)


def never_run(line: InputLine, ending: str) -> bytes:
    return _output(line, None, {"code": f"batch_{ending}", "message": f"the batch was {ending} before this line ended"})


def _output(line: InputLine, response: dict[str, Any] | None, error: dict[str, str] | None) -> bytes:
    # In ASCII, so that a client which splits the file on Unicode's line ends does not cut a transcript in two.
    document = {"id": new_id("batch_req"), "custom_id": line.custom_id, "response": response, "error": error}
    return json.dumps(document).encode()


def _fault_in(content: bytes, endpoint: str, custom_ids: set[str]) -> Fault | None:
    if len(content) > MAX_JSON_BYTES:
        return Fault(code="line_too_large", message=f"a line may have at most {MAX_JSON_BYTES:,} bytes")
    try:
        line = InputLine.model_validate_json(content)
    except ValidationError as error:
        wrong = invalid_field(error.errors()[0])
        return Fault(
            code="invalid_request" if wrong.param else "invalid_json_line", message=str(wrong), param=wrong.param
        )
    if line.custom_id in custom_ids:
        return Fault(code="duplicate_custom_id", message=f"{line.custom_id!r} is used twice", param="custom_id")
    custom_ids.add(line.custom_id)
    if line.url != endpoint:
        return Fault(code="mismatched_endpoint", message=f"url must be the batch's endpoint, {endpoint}", param="url")
    return None
