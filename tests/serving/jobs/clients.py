"""Server batches through the official client."""

import json
from base64 import b64encode

from tests import recordings
from tests.servers import wait_for

TRANSCRIPTIONS = "/v1/audio/transcriptions"


def data_url(sample: str) -> str:
    return f"data:audio/flac;base64,{b64encode(recordings.path(sample).read_bytes()).decode()}"


def input_file(bodies: dict[str, dict], url: str = TRANSCRIPTIONS) -> bytes:
    lines = [{"custom_id": name, "method": "POST", "url": url, "body": body} for name, body in bodies.items()]
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


def submit(client, content: bytes, endpoint: str = TRANSCRIPTIONS, **keywords):
    file = client.files.create(file=("input.jsonl", content), purpose="batch")
    return client.batches.create(input_file_id=file.id, endpoint=endpoint, completion_window="24h", **keywords)


def ended(client, batch):
    wait_for(lambda: client.batches.retrieve(batch.id).status not in ("in_progress", "finalizing", "cancelling"), 600)
    return client.batches.retrieve(batch.id)


def lines_of(client, file_id: str | None) -> list[dict]:
    return [json.loads(line) for line in client.files.content(file_id).text.splitlines()] if file_id else []


def bodies_of(client, file_id: str | None) -> dict:
    return {line["custom_id"]: line["response"]["body"] for line in lines_of(client, file_id)}
