"""Who may use the server: whoever has the key, or with no key, anything but a page of another site.

Every route needs the key unless it is listed here, so a new route is never open by mistake.
"""

import hashlib
import hmac
import ipaddress
import re
from base64 import b64decode
from contextlib import suppress
from itertools import pairwise
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from serving.http.errors import ApiError
from serving.http.settings import ServerSettings

# As routes, so that a path is read just as the router reads it.
OPEN_ROUTES = [Route(path, Response()) for path in ("/health", "/docs", "/openapi.json", "/", "/static/{name}")]
METRICS_ROUTE = Route("/metrics", Response())
KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can set no header on a WebSocket
ESCAPED_KEY_PROTOCOL = "sayso-escaped-api-key."  # percent-encoded, since a protocol's name may not hold / or =
KEY_SCHEMES = ("bearer", "token")  # the second is Deepgram's, whose browsers offer a scheme and a key as protocols
LOCAL_HOSTS = re.compile(r"(.+\.)?localhost\.?|host\.(docker|containers)\.internal")


class AccessGuard:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal.response() if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> ApiError | None:
        key = self._key_for(scope)
        if key and not any(_is_same(offered, key) for offered in _offered_keys(scope)):
            message = "the key is missing or wrong; send it in the header Authorization: Bearer KEY"
            return ApiError(401, message, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})
        if self._settings.api_key:  # which no other site's page has
            return None
        headers = Headers(scope=scope)
        if not self._is_own_host(headers.get("host", "localhost")):
            message = f"the host {headers['host']!r:.100} is not known; set --api-key, or add it to --allowed-hosts"
            return ApiError(403, message, code="host_not_allowed")
        if not self._is_own_origin(headers):
            message = f"pages of {headers['origin']!r:.100} may not call; set --api-key, or add it to --allowed-origins"
            return ApiError(403, message, code="origin_not_allowed")
        return None

    def _is_own_host(self, host: str) -> bool:
        """Another site can point its own name at loopback (DNS rebinding), which only this header gives away."""
        name = re.sub(r":\d*$", "", host.lower()).strip("[]")
        is_public = not self._settings.listens_on_loopback  # and so has names that cannot be known here
        is_allowed = {name, host.lower(), "*"} & _listed(self._settings.allowed_hosts)
        return bool(is_public or is_allowed or LOCAL_HOSTS.fullmatch(name) or _is_address(name))

    def _is_own_origin(self, headers: Headers) -> bool:
        origin = headers.get("origin", "").lower()
        if not origin or headers.get("sec-fetch-site") == "same-origin":
            return True
        is_allowed = {origin, "*"} & _listed(self._settings.allowed_origins)
        return bool(is_allowed) or origin.partition("://")[2] == headers.get("host", "").lower() != ""

    def _key_for(self, scope: Scope) -> str | None:
        if _matches(METRICS_ROUTE, scope):
            return self._settings.metrics_key or self._settings.api_key
        return None if any(_matches(route, scope) for route in OPEN_ROUTES) else self._settings.api_key


def _matches(route: Route, scope: Scope) -> bool:
    match, _ = route.matches(scope)
    return match is not Match.NONE


def _listed(values: tuple[str, ...]) -> set[str]:
    return {item.strip().lower().rstrip("/") for value in values for item in value.split(",")}


def _is_address(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def _offered_keys(scope: Scope) -> list[str]:
    scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
    protocols = scope.get("subprotocols", ())
    keys = [key.strip() for kind, key in [(scheme, token), *pairwise(protocols)] if kind.lower() in KEY_SCHEMES]
    if scheme.lower() == "basic":  # from a client that takes nothing but an address, as http://NAME:KEY@HOST
        with suppress(ValueError):
            keys.append(b64decode(token).decode().partition(":")[2])
    for name in protocols:
        if name.startswith(KEY_PROTOCOL):
            keys.append(name.removeprefix(KEY_PROTOCOL))
        elif name.startswith(ESCAPED_KEY_PROTOCOL):
            keys.append(unquote(name.removeprefix(ESCAPED_KEY_PROTOCOL)))
    return keys


def _is_same(offered: str, key: str) -> bool:
    """Compare two keys by their digests, so that the time taken tells nothing of the length either."""
    return hmac.compare_digest(hashlib.sha256(offered.encode()).digest(), hashlib.sha256(key.encode()).digest())
