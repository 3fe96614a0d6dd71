"""The requests and replies of the Files and Batches routes, as OpenAI shapes them."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from serving.http.batches.state import UNTIL_DELETED

KEEP_SECONDS = 30 * 24 * 3600  # for a batch's input file, unless its client asks for less, and at least for its record

Endpoint = Literal["/v1/audio/transcriptions", "/v1/audio/translations", "/v1/embeddings"]
UploadPurpose = Literal["batch", "user_data", "assistants", "fine-tune", "vision", "evals"]
Status = Literal["failed", "in_progress", "finalizing", "completed", "expired", "cancelling", "cancelled"]
KeepSeconds = Annotated[int, Field(ge=3600, le=KEEP_SECONDS)]
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
]
T = TypeVar("T")


class NewFile(BaseModel):
    purpose: UploadPurpose = Field(description="batch for a batch's lines, and user_data for audio.")
    anchor: Literal["created_at"] = Field("created_at", alias="expires_after[anchor]")
    seconds: KeepSeconds | None = Field(None, alias="expires_after[seconds]")

    @property
    def keep_seconds(self) -> int:
        """As at OpenAI, only a batch's input expires unasked."""
        default = KEEP_SECONDS if self.purpose == "batch" else UNTIL_DELETED
        return self.seconds or default


class File(BaseModel):
    id: str
    object: Literal["file"] = "file"
    bytes: int
    filename: str
    purpose: UploadPurpose | Literal["batch_output"]
    status: Literal["processed"] = "processed"
    created_at: int
    expires_at: int | None


class DeletedFile(BaseModel):
    id: str
    object: Literal["file"] = "file"
    deleted: bool = True


class Expiry(BaseModel):
    anchor: Literal["created_at"] = "created_at"
    seconds: KeepSeconds = KEEP_SECONDS


class NewBatch(BaseModel):
    input_file_id: str = Field(max_length=100)
    endpoint: Endpoint
    completion_window: str = Field("24h", pattern=r"^[1-9][0-9]{0,2}h$", description="From 1h to 999h.")
    metadata: Metadata | None = None
    output_expires_after: Expiry | None = None


class Fault(BaseModel):
    code: str
    message: str
    param: str | None = None
    line: int | None = None


class Faults(BaseModel):
    object: Literal["list"] = "list"
    data: list[Fault]


class RequestCounts(BaseModel):
    total: int
    completed: int
    failed: int


class Delivery(BaseModel):
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None = Field(description="Why the last attempt failed.")


class Batch(BaseModel):
    id: str
    object: Literal["batch"] = "batch"
    endpoint: Endpoint | Literal["/v1/listen"]
    input_file_id: str
    completion_window: str
    status: Status
    request_counts: RequestCounts
    output_file_id: str | None
    error_file_id: str | None
    errors: Faults | None
    metadata: dict[str, str] | None
    created_at: int
    expires_at: int
    in_progress_at: int | None
    finalizing_at: int | None
    cancelling_at: int | None
    completed_at: int | None = None
    failed_at: int | None = None
    expired_at: int | None = None
    cancelled_at: int | None = None
    callback: Delivery | None = Field(None, exclude_if=lambda delivery: delivery is None)


class Page(BaseModel, Generic[T]):
    object: Literal["list"] = "list"
    data: list[T]
    has_more: bool
    first_id: str | None
    last_id: str | None
