"""How the server listens, whom it lets in and how much it takes on. Free of heavy imports, for `--help`."""

import ipaddress
import re
from base64 import b64decode
from dataclasses import dataclass, field
from typing import Literal

from asr import OptionError
from asr.utils import check_fields, check_range, parse_bytes, split_at_commas

# Standard Webhooks' form, of 24 bytes or more.
_CALLBACK_SECRET = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){8,}(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")
_RANGES = {
    "port": (0, 65535),
    "wyoming_port": (0, 65535),
    "max_audio_seconds": (1, 10**6),
    "max_queued": (0, 10**5),
    "max_sockets": (0, 10**4),
    "max_buffer_seconds": (1, 3600),
    "idle_seconds": (1, 10**6),
    "drain_seconds": (0, 10**6),
}


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """Server settings.

    Parameters
    ----------
    host
        The address to listen on. 0.0.0.0 is every interface.
    port
        0 takes any free port.
    wyoming_port
        Also speak Home Assistant's Wyoming protocol on this port, usually 10300. That protocol has no key.
    wyoming_clients
        The addresses or networks that may use that port, such as 192.168.1.20 or 10.0.0.0/24. With an API key, they
        must be named.
    root_path
        The path under which a proxy shows the server, such as /speech.
    api_key
        Clients must send this as a bearer token. In TRANSCRIBE_API_KEY, it stays out of the process list.
    require_key
        Refuse to start with no API key.
    allowed_hosts
        With no key, further names under which a server on loopback may be reached, as through a proxy.
    allowed_origins
        With no key, other sites whose pages may call the server, such as https://app.example.com.
    metrics_key
        A key for /metrics alone, in place of the API key.
    max_upload
        The largest request, such as 2GB or 500MiB.
    max_audio_seconds
        The longest recording, as decoded.
    max_queued
        Requests that may be uploading or waiting, beyond max_active. The next one gets 429.
    max_sockets
        Live connections at once. Each channel that is transcribed apart counts as one.
    max_buffer_seconds
        Audio of one realtime connection that may wait to be transcribed. Beyond that, the socket is not read.
    idle_seconds
        A client that sends or reads nothing for this long, in an upload, a stream or a socket, is dropped.
    drain_seconds
        How long requests in progress may go on after SIGTERM.
    data_dir
        The folder for uploaded files, batches and jobs with a callback. Without one, those are off.
    allowed_media_domains
        Each HOST or HOST:PORT that audio may be downloaded from. By default there is none.
    allowed_callback_domains
        Each HOST or HOST:PORT that a job's result may be sent to. By default there is none.
    callback_secret
        Signs callbacks: whsec_ and 24 or more random bytes in base64. Best set as TRANSCRIBE_CALLBACK_SECRET.
    log_level
        warning leaves out the requests that succeed, and debug adds health checks and each decision of the checks.
    log_format
        json writes one object on each line.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    wyoming_port: int | None = None
    wyoming_clients: tuple[str, ...] = ()
    root_path: str = ""
    api_key: str | None = field(default=None, repr=False)
    require_key: bool = False
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    metrics_key: str | None = field(default=None, repr=False)
    max_upload: str | int = "2GB"
    max_audio_seconds: int = 12 * 3600
    max_queued: int = 96
    max_sockets: int = 32
    max_buffer_seconds: int = 60
    idle_seconds: int = 300
    drain_seconds: int = 120
    data_dir: str | None = None
    allowed_media_domains: tuple[str, ...] = ()
    allowed_callback_domains: tuple[str, ...] = ()
    callback_secret: str | None = field(default=None, repr=False)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    def __post_init__(self) -> None:
        check_fields(self)
        for name, (low, high) in _RANGES.items():
            check_range(name, getattr(self, name), low, high)
        check_range("max_upload", self.max_upload_bytes, 1, 10**15)
        if not re.fullmatch(r"(/[\w.~-]+)*/?", self.root_path):
            raise OptionError(f"root_path must be a path such as /speech, not {self.root_path!r}", "root_path")
        for name in ("api_key", "metrics_key"):
            # An empty key is most likely a variable that was never set, and must not open the server.
            if (key := getattr(self, name)) is not None and not re.fullmatch(r"[!-~]+", key):
                raise OptionError(f"{name} must be one or more ASCII characters, with no spaces", name)
        if self.require_key and not self.api_key:
            raise OptionError(
                "this server must have a key: set TRANSCRIBE_API_KEY, or give --no-require-key", "api_key"
            )
        if not self.wyoming_networks and self.api_key and self.wyoming_port is not None:
            raise OptionError(
                "Wyoming cannot ask for the API key, so name who may use it, as in --wyoming-clients 192.168.1.20",
                "wyoming_clients",
            )
        if self.allowed_callback_domains and not self.data_dir:
            raise OptionError("a job with a callback is stored, so give --data-dir too", "data_dir")
        if self.allowed_callback_domains and not _CALLBACK_SECRET.fullmatch(self.callback_secret or ""):
            advice = "set TRANSCRIBE_CALLBACK_SECRET=whsec_$(openssl rand -base64 32)"
            raise OptionError(f"callbacks are signed with 24 or more random bytes: {advice}", "callback_secret")

    @property
    def callback_key(self) -> bytes:
        return b64decode((self.callback_secret or "").removeprefix("whsec_"))

    @property
    def wyoming_networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        try:
            return [
                ipaddress.ip_network(each, strict=False) for each in split_at_commas(",".join(self.wyoming_clients))
            ]
        except ValueError as error:
            raise OptionError(f"wyoming_clients takes addresses, not names: {error}", "wyoming_clients") from None

    @property
    def listens_on_loopback(self) -> bool:
        return self.host.lower() in ("localhost", "::1") or self.host.startswith("127.")

    @property
    def drained_turn_seconds(self) -> float:
        """How long a speaker may go on after SIGTERM. The rest of the time is for transcribing the turn."""
        return min(30.0, self.drain_seconds / 2)

    @property
    def max_upload_bytes(self) -> int:
        return parse_bytes(self.max_upload, "max_upload")
