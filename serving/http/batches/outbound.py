"""Requests to an address that a client has named. They go only to listed hosts, redirects included."""

import functools
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

import httpx2

from serving.http.errors import ApiError

MAX_REDIRECTS = 5
_DEFAULT_PORTS = {"http": 80, "https": 443}


class InsecureRedirectError(Exception):
    """A body that was sent encrypted is asked for again in the clear, as by a receiver behind a TLS proxy."""


@dataclass(frozen=True)
class AllowedHosts:
    listed: tuple[str, ...]  # each HOST or HOST:PORT, or several with commas
    flag: str  # that lists them
    param: str  # that has the URL

    def check(self, url: str | httpx2.URL) -> str:
        """Return a URL's host and port, or refuse it."""
        try:
            parsed = httpx2.URL(url)
            host, port = parsed.host, parsed.port or _DEFAULT_PORTS.get(parsed.scheme)
        except (httpx2.InvalidURL, UnicodeError):
            host = ""
        if not host or parsed.scheme not in _DEFAULT_PORTS or (port or 0) not in range(2**16):
            raise ApiError(400, f"{self.param} must be an http or https URL", param=self.param, code="invalid_value")
        allowed = {name.strip().lower() for names in self.listed for name in names.split(",")}
        if not {host, f"{host}:{port}", f"[{host}]", f"[{host}]:{port}"} & allowed:
            message = f"{host}:{port} is not among the server's {self.flag}"
            raise ApiError(400, message, param=self.param, code="url_not_allowed")
        return f"{host}:{port}"

    @asynccontextmanager
    async def request(
        self, method: str, url: str, idle_seconds: float, headers: Mapping[str, str] | None = None, body: bytes = b""
    ) -> AsyncIterator[httpx2.Response]:
        """Yield a response of 2xx, still unread, or raise.

        Redirects are followed here: the client would read each one's body into memory, and turn a POST into a GET.
        """
        sent = {"Accept-Encoding": "identity", **(headers or {})}
        # Proxies and .netrc are left out: a client's URL must not be sent with the server's credentials.
        async with httpx2.AsyncClient(timeout=idle_seconds, trust_env=False, verify=_tls(), headers=sent) as client:
            self.check(url)
            request = client.build_request(method, url, content=body)
            for _ in range(MAX_REDIRECTS + 1):
                async with aclosing(await client.send(request, stream=True)) as response:
                    if not (moved := response.next_request):
                        yield response.raise_for_status()
                        return
                self.check(moved.url)
                if body and (request.url.scheme, moved.url.scheme) == ("https", "http"):
                    raise InsecureRedirectError
                request = client.build_request(method, moved.url, content=body)
                if credentials := moved.headers.get("Authorization"):  # the client keeps them within one origin
                    request.headers["Authorization"] = credentials
        raise httpx2.TooManyRedirects(f"it redirects more than {MAX_REDIRECTS} times")


@functools.cache
def _tls() -> ssl.SSLContext:
    """Made once, since reading the certificates holds up the event loop."""
    return httpx2.create_ssl_context(trust_env=False)
