"""Sending each job's result to its callback, signed as Standard Webhooks describes, until the receiver has taken it."""

import asyncio
import hmac
import json
import logging
from base64 import b64encode
from collections import Counter
from typing import Any

import httpx2

from serving.http.batches import state
from serving.http.batches.callback_store import Callback, CallbackStore, DueCallback
from serving.http.batches.file_store import FileStore
from serving.http.batches.outbound import AllowedHosts, InsecureRedirectError
from serving.http.batches.rounds import Rounds
from serving.http.deepgram import replies as deepgram_replies
from serving.http.deepgram.query import LISTEN
from serving.http.errors import ApiError, log
from serving.http.settings import ServerSettings

ATTEMPT_SECONDS = 30
AT_ONCE = 64
AT_ONCE_FOR_A_HOST = 4  # so that a slow receiver holds up only its own
ROUND_SECONDS = 1
MAX_URL_CHARACTERS = 4000


def allowed_callback(url: Any, method: str, settings: ServerSettings) -> Callback:
    if not isinstance(url, str) or len(url) > MAX_URL_CHARACTERS:
        message = f"callback must be one URL of up to {MAX_URL_CHARACTERS:,} characters"
        raise ApiError(400, message, param="callback", code="invalid_value")
    return Callback(url, _hosts(settings).check(url), method)


class Deliveries(Rounds):
    """A result is sent at least once: a server that dies during an attempt makes it again."""

    def __init__(self, store: CallbackStore, files: FileStore, settings: ServerSettings) -> None:
        super().__init__("Callbacks", ROUND_SECONDS)
        self._store, self._files, self._settings = store, files, settings

    async def _round(self) -> None:
        if not self._settings.allowed_callback_domains:
            return  # any that are owed wait for a server that may send them
        # Before the query: one that ends during it may still be listed as due.
        self.working = {callback: task for callback, task in self.working.items() if not task.done()}
        by_host = Counter(callback.host for callback in self.working)
        for callback in await asyncio.to_thread(self._store.due, AT_ONCE_FOR_A_HOST):
            has_room = len(self.working) < AT_ONCE and by_host[callback.host] < AT_ONCE_FOR_A_HOST
            if has_room and callback not in self.working:
                by_host[callback.host] += 1
                self.working[callback] = asyncio.create_task(self._deliver(callback))

    async def _deliver(self, callback: DueCallback) -> None:
        try:
            error, may_retry = await self._attempt(callback), True
        except FileNotFoundError:
            error, may_retry = "the result has been deleted", False
        except Exception as fault:
            log.exception("The callback of %s could not be made", callback.batch_id)
            error, may_retry = type(fault).__name__, True
        try:
            status = await asyncio.to_thread(self._store.record, callback, error, may_retry)
        except Exception as fault:
            log.error("The callback of %s cannot be recorded, and will be made again: %s", callback.batch_id, fault)
            return await asyncio.sleep(ATTEMPT_SECONDS)
        fields = {"batch": callback.batch_id, "callback": status, "attempt": callback.attempts + 1, "error": error}
        level = {"delivered": logging.INFO, "pending": logging.WARNING, "failed": logging.ERROR}[status]
        line = "The callback of %(batch)s is %(callback)s after attempt %(attempt)d" + ": %(error)s" * bool(error)
        log.log(level, line, fields, extra={"fields": fields})
        self.wake()

    async def _attempt(self, callback: DueCallback) -> str | None:
        """Return why the receiver has not taken the result, in words that hold no URL, or None if it has."""
        headers, body = await asyncio.to_thread(self._signed, callback)
        sending = _hosts(self._settings).request(callback.method, callback.url, ATTEMPT_SECONDS, headers, body)
        try:
            async with asyncio.timeout(ATTEMPT_SECONDS), sending:
                return None
        except ApiError:
            return "it leads to a host that is not among --allowed-callback-domains"
        except InsecureRedirectError:
            return "it redirects from https to http, where the result would not be encrypted"
        except httpx2.HTTPStatusError as error:
            return f"the receiver answered {error.response.status_code}"
        except (TimeoutError, httpx2.TimeoutException):
            return f"the receiver did not answer in {ATTEMPT_SECONDS} s"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return f"the receiver was not reached ({type(error).__name__})"

    def _signed(self, callback: DueCallback) -> tuple[dict[str, str], bytes]:
        """Return the headers and the body: the job's line of output, or Deepgram's reply."""
        body = self._files.path(callback.file_id).read_bytes().rstrip()
        if callback.endpoint == LISTEN:
            body = json.dumps(deepgram_replies.callback_body(json.loads(body))).encode()
        message_id, sent_at = callback.batch_id, str(state.now())
        digest = hmac.digest(self._settings.callback_key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "Webhook-Id": message_id,
            "Webhook-Timestamp": sent_at,
            "Webhook-Signature": f"v1,{b64encode(digest).decode()}",
        }
        return headers, body


def _hosts(settings: ServerSettings) -> AllowedHosts:
    return AllowedHosts(settings.allowed_callback_domains, "--allowed-callback-domains", "callback")
