"""The life of the server process: listen, load, serve, drain."""

import asyncio
import gc
import importlib.util
import ipaddress
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, nullcontext
from functools import partial

import uvicorn

from asr import BaseTranscriber, OptionError, Options, SaysoError
from asr.utils import PriorityThreadPools, release_memory_when
from serving.http.app import create_app
from serving.http.batches.runner import run_jobs
from serving.http.errors import log
from serving.http.service import Service
from serving.http.settings import ServerSettings
from serving.http.warming import warm
from serving.options import NO_DEFAULTS

WORKER_THREADS = 4  # of each priority, for writing uploads, decoding live audio and formatting replies
MAX_MESSAGE_BYTES = 21 * 2**20  # OpenAI's realtime protocol allows 15 MiB of audio in one, as base64
KEEP_CONNECTION_SECONDS = 75  # longer than clients and proxies keep theirs, or one would be closed as it is reused

Opener = Callable[[Callable[[BaseTranscriber], None]], BaseTranscriber]  # given what warms an engine


def run_server(settings: ServerSettings, open_transcriber: Opener, defaults: Options = NO_DEFAULTS) -> None:
    """Serve until SIGTERM. The port opens before the models load, so that /health can say that they are loading."""
    service = Service(settings, defaults)
    config = uvicorn.Config(
        create_app(service),
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # a pong can be stuck behind audio that is held back; idle_seconds finds dead clients
        timeout_keep_alive=KEEP_CONNECTION_SECONDS,
    )
    config.load()  # its imports count towards the memory budget only if they come before the models
    # Having drained, uvicorn raises the signal again. That must not end the process before the engine is closed.
    signal.signal(signal.SIGTERM, lambda *_: None)
    if sys.platform == "win32":  # where SIGTERM cannot be sent, and a service manager sends Ctrl-C or Ctrl-Break
        signal.signal(signal.SIGBREAK, lambda *_: None)
    with _listen(settings.host, settings.port, "Listening on http") as listener:
        if warning := exposure_warning(listener.getsockname()[0], settings):
            log.warning(warning)
        with nullcontext() if settings.wyoming_port is None else _listen_for_wyoming(settings) as wyoming:
            asyncio.run(Server(config, service, wyoming).load_and_serve(listener, open_transcriber))


class Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service, wyoming_listener: socket.socket | None) -> None:
        super().__init__(config)
        self._service, self._wyoming_listener = service, wyoming_listener

    async def load_and_serve(self, listener: socket.socket, open_transcriber: Opener) -> None:
        asyncio.get_running_loop().set_default_executor(PriorityThreadPools(WORKER_THREADS, "sayso-http"))
        async with AsyncExitStack() as resources:
            loading = asyncio.create_task(self._load(open_transcriber, resources))
            await self.serve([listener])
            # Requests that outlasted the drain have been cancelled, and still have files to delete.
            await asyncio.gather(*self.server_state.tasks, return_exceptions=True)
            if not loading.cancel():
                loading.result()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._wyoming_listener:
            from serving.http import wyoming

            self.servers.append(await wyoming.start(self._service, self._wyoming_listener))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Let live turns finish first. uvicorn alone would close their sockets at once."""
        for listener in self.servers:
            listener.close()
        self._service.draining_since = time.monotonic()
        deadline = self._service.draining_since + self._service.settings.drain_seconds
        while self._service.sockets and time.monotonic() < deadline and not self.force_exit:
            await asyncio.sleep(0.05)
        self.config.timeout_graceful_shutdown = max(0, round(deadline - time.monotonic()))
        await super().shutdown(sockets)

    async def _load(self, open_transcriber: Opener, resources: AsyncExitStack) -> None:
        """Load the models and start the jobs. `resources` is left after the last request has ended."""
        service, opened = self._service, Future[BaseTranscriber]()

        def open_and_warm() -> None:
            opened.set_running_or_notify_cancel()
            try:
                opened.set_result(open_transcriber(partial(warm, defaults=service.defaults)))
            except BaseException as error:
                opened.set_exception(error)

        # A daemon, so that a signal need not wait for a download.
        threading.Thread(target=open_and_warm, name="sayso-loader", daemon=True).start()
        try:
            service.loaded = resources.enter_context(await asyncio.wrap_future(opened))
            await resources.enter_async_context(run_jobs(service))
        except BaseException:
            self.should_exit = True
            raise
        gc.freeze()  # or each full collection would walk everything that was imported, and stall all requests
        resources.callback(asyncio.create_task(release_memory_when(lambda: not service.places)).cancel)
        log.info("Ready")


def _listen_for_wyoming(settings: ServerSettings) -> socket.socket:
    if not importlib.util.find_spec("wyoming"):
        raise OptionError("--wyoming-port needs an extra: pip install 'sayso[wyoming]'", "wyoming_port")
    listener = _listen(settings.host, settings.wyoming_port or 0, "Wyoming is on tcp")
    address, port = listener.getsockname()[:2]
    if not (settings.wyoming_networks or ipaddress.ip_address(address).is_loopback):
        log.warning("warning: anyone who can reach %s port %d can transcribe; set --wyoming-clients", address, port)
    return listener


def _listen(host: str, port: int, announcement: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise SaysoError(f"cannot listen on {host} port {port}: {reason}") from None
    # Accepted sockets inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    log.info("%s://%s:%d", announcement, f"[{address}]" if family == socket.AF_INET6 else address, port)
    return listener


def exposure_warning(address: str, settings: ServerSettings) -> str | None:
    if settings.api_key or ipaddress.ip_address(address).is_loopback:
        return None
    return f"warning: there is no API key, so anyone who can reach {address} can use this server; set --api-key"
