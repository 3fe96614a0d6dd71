"""Keeping a client waiting for a reply that takes longer than its timeout.

OpenAI's SDKs give up after 600 s of silence, and Node's fetch after 300 s. Then they upload the recording again. So a
slow reply begins early, as a gzip stream whose empty blocks are traffic to the client and add nothing to the body.
"""

import asyncio
import zlib
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NoReturn

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from serving.http.hangups import first_to_end, hang_up

SILENT_SECONDS = 240.0  # until then, a reply keeps its true status and all its headers
KEEP_ALIVE_SECONDS = 20.0
EMPTY_BLOCK = b"\x00\x00\x00\xff\xff"  # of deflate, stored and not the last
GZIP = 16 + zlib.MAX_WBITS


class SlowReply(Response):
    """Sends the response that `make` returns. `headers` are for one that has to begin before it is made."""

    def __init__(
        self, make: Callable[[], Coroutine[Any, Any, Response]], media_type: str, headers: Mapping[str, str]
    ) -> None:
        self.status_code, self.background, self.media_type = 200, None, media_type
        self.init_headers({**headers, "Content-Encoding": "gzip", "X-Accel-Buffering": "no"})
        self._make = make
        self._compressor = zlib.compressobj(wbits=GZIP)
        self._has_begun = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        takes_gzip = "gzip" in Headers(scope=scope).get("accept-encoding", "")
        keeping_alive = [self._keep_alive(send)] if takes_gzip else []
        # After a failure, a reply that has begun is left unfinished, which every client takes for an error.
        response = await first_to_end(self._make(), hang_up(receive), *keeping_alive)
        if not self._has_begun:
            return await response(scope, receive, send)
        rest = await asyncio.to_thread(lambda: self._compressor.compress(response.body) + self._compressor.flush())
        await send({"type": "http.response.body", "body": rest})

    async def _keep_alive(self, send: Send) -> NoReturn:
        await asyncio.sleep(SILENT_SECONDS)
        self._has_begun = True
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        traffic = self._compressor.flush(zlib.Z_SYNC_FLUSH)
        while True:
            await send({"type": "http.response.body", "body": traffic, "more_body": True})
            traffic = EMPTY_BLOCK
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
