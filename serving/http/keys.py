"""The API key. Every route needs it unless it is listed here, so a new route is never open by mistake."""

import hashlib
import hmac
import re

from starlette._utils import get_route_path  # the router's own reading of the path, so the two cannot disagree
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from serving.http.errors import ApiError
from serving.http.settings import ServerSettings

OPEN_PATHS = re.compile(r"/health|/|/static/[\w.-]+")
KEY_PROTOCOL = "openai-insecure-api-key."  # a browser can set no header on a WebSocket


class KeyGuard:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        key = None if scope["type"] == "lifespan" else self._key_for(get_route_path(scope))
        if key is None or any(_is_same(offered, key) for offered in _offered_keys(scope)):
            return await self._app(scope, receive, send)
        message = "the key is missing or wrong; send it in the header Authorization: Bearer KEY"
        refusal = ApiError(401, message, code="invalid_api_key", headers={"WWW-Authenticate": "Bearer"})
        await refusal.response()(scope, receive, send)

    def _key_for(self, path: str) -> str | None:
        if path == "/metrics":
            return self._settings.metrics_key or self._settings.api_key
        return None if OPEN_PATHS.fullmatch(path) else self._settings.api_key


def _offered_keys(scope: Scope) -> list[str]:
    scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
    keys = [name.removeprefix(KEY_PROTOCOL) for name in scope.get("subprotocols", ()) if name.startswith(KEY_PROTOCOL)]
    return [token.strip(), *keys] if scheme.lower() == "bearer" else keys


def _is_same(offered: str, key: str) -> bool:
    """Digests are compared, so that the time taken tells nothing of the key's length either."""
    return hmac.compare_digest(hashlib.sha256(offered.encode()).digest(), hashlib.sha256(key.encode()).digest())
