"""Who is let in: the browser that was given the secret, and only from the page itself."""

import hmac
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestrator.page.address import Address
from orchestrator.page.rendering import CONTENT_POLICY, render
from orchestrator.server.listening import HOSTS, host_of

_COOKIE = "expert-council"
_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; connect-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under no-referrer a browser would give our own forms the origin `null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True, slots=True)
class AccessCheck:
    """Stands before every route, and adds the security headers to every response."""

    app: ASGIApp
    address: Address
    hosts: frozenset[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._own_answer(Request(scope)) or self.app)(scope, receive, send_with_headers)

    def _own_answer(self, request: Request) -> Response | None:
        if host_of("//" + request.headers.get("host", "")) not in self.hosts:
            return _refusal(421, "The page does not go by this name", f"Add it to `{HOSTS}`.")
        if _is_from_elsewhere(request):
            return _refusal(403, "Refused", "This request did not come from the page itself.")
        if request.scope["path"].startswith(self.address.prefix):
            if request.method == "GET" and self._is_secret(request.query_params.get("secret", "")):
                return self._welcome()
            if any(map(self._is_secret, _cookies(request))):
                return None
        return _refusal(
            401,
            "Open the address that was printed",
            "The page gets a new address and secret each time it starts. "
            "Run `expert-council ui` to get them; it does no harm while the page is up.",
        )

    def _is_secret(self, offered: str) -> bool:
        return hmac.compare_digest(offered.encode(errors="replace"), self.address.secret.encode())

    def _welcome(self) -> Response:
        """Redirects at once, so that no page ever has the secret in its address."""
        prefix = self.address.prefix
        response = RedirectResponse(prefix, 303)
        # Strict would withhold it when the visit began at the file that `ui` opens.
        response.set_cookie(
            _COOKIE, self.address.secret, path=prefix, httponly=True, samesite="lax"
        )
        return response


def _is_from_elsewhere(request: Request) -> bool:
    """Other pages may only link here. To a cookie, another port is the same site; not to us."""
    headers = request.headers
    if (origin := headers.get("origin")) is not None:
        return origin not in (f"http://{headers['host']}", f"https://{headers['host']}")
    if request.method not in ("GET", "HEAD"):
        return True
    is_foreign = headers.get("sec-fetch-site") in ("same-site", "cross-site")
    return is_foreign and headers.get("sec-fetch-dest") != "document"


def _cookies(request: Request) -> list[str]:
    """All of our name, since a page on another port can set one too."""
    pairs = (pair.strip().partition("=") for pair in request.headers.get("cookie", "").split(";"))
    return [value for name, _, value in pairs if name == _COOKIE]


def _refusal(status: int, heading: str, advice: str) -> Response:
    """It has no links, which would give the prefix away."""
    return HTMLResponse(render("problem.html", home=None, heading=heading, advice=advice), status)
