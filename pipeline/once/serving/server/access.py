"""Who may ask. A model holds users' histories, and its answers give them away."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from once.errors import OnceError
from once.runtime.environment import SERVE_TOKEN
from once.serving.server.problems import problem

PUBLIC_PATHS = ("/health", "/docs", "/openapi.json")
TOKEN = re.compile(r"[!-~]{16,}")
MAKE_TOKEN = f"export {SERVE_TOKEN.name}=$(openssl rand -hex 32)"


def read_token(host: str) -> str | None:
    """The token for a server that listens on `host`. Only loopback may do without."""
    token = SERVE_TOKEN.text()
    if token is None and not is_loopback(host):
        raise OnceError(f"Other machines could reach --host {host!r}, so it needs a token: {MAKE_TOKEN}")
    if token is not None and not TOKEN.fullmatch(token):
        raise OnceError(f"{SERVE_TOKEN.name} needs 16 or more ASCII characters and no space: {MAKE_TOKEN}")
    return token


def is_loopback(host: str) -> bool:
    """Judged by its spelling, since whoever owns a name can point it at this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessControl:
    """Middleware that refuses a request before its body is read.

    With a token, a request must carry it. With none, its Host header must name loopback: a web page whose
    domain is made to resolve to 127.0.0.1 (DNS rebinding) could otherwise read the answers.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        if self._token is None:
            if is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")):
                return None
            return problem(403, f"Without {SERVE_TOKEN.name}, this server answers only to localhost.", "Host")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(), self._token.encode())
        if path in PUBLIC_PATHS or (scheme.lower() == "bearer" and matches):
            return None
        remedy = "Send the server's token in the header Authorization: Bearer TOKEN."
        return problem(401, remedy, "Authorization", {"WWW-Authenticate": "Bearer"})
