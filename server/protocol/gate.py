"""What an HTTP request must bring before MCP sees it: an origin that is allowed, and a token if there is `auth`."""

from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from broker.core import Broker
from catalog.principal import Principal
from server.identity.issuer import Issuer
from server.identity.settings import is_loopback

METADATA_PATH = "/.well-known/oauth-protected-resource"
PRINCIPAL = "toolkeeper.principal"


def _host_of(address: str) -> str | None:
    try:
        return urlsplit(address).hostname
    except ValueError:
        return None


class Gate:
    def __init__(self, app: ASGIApp, broker: Broker, issuer: Issuer | None) -> None:
        self._app = app
        self._broker = broker
        self._issuer = issuer
        self.draining = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        admitted = await self._admit(Request(scope))
        if isinstance(admitted, Response):
            return await admitted(scope, receive, send)
        # The SDK ties a handshake-era session to this, so that nobody else can use its id.
        user = AuthenticatedUser(AccessToken(token="", client_id=admitted.key, scopes=[]))
        return await self._app({**scope, "user": user, PRINCIPAL: admitted}, receive, send)

    async def _admit(self, request: Request) -> Principal | Response:
        if not self._from_an_allowed_place(request):
            return JSONResponse({"error": "forbidden", "error_description": "Host or Origin is not allowed."}, 403)
        # A session may still have to bring the answer that a running call waits for.
        if self.draining and "mcp-session-id" not in request.headers:
            return JSONResponse({"error": "draining"}, 503, {"Retry-After": "1"})
        if self._issuer is None:
            return self._broker.settings.principal
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        offered = scheme.lower() == "bearer" and token.strip()
        if offered and (principal := await self._issuer.principal(offered)):
            return principal
        resource = urlsplit(self._resource(request))
        challenge = (
            f'resource_metadata="{resource.scheme}://{resource.netloc}{METADATA_PATH}{resource.path.rstrip("/")}"'
        )
        header = "Bearer " + ('error="invalid_token", ' if offered else "") + challenge
        body = {"error": "invalid_token", "error_description": "A valid access token is needed."}
        return JSONResponse(body, 401, {"WWW-Authenticate": header})

    def _from_an_allowed_place(self, request: Request) -> bool:
        origin = request.headers.get("origin")
        if self._issuer is None:
            # A web page can point a name of its own at this machine, but cannot make that name a loopback one.
            names = [f"//{request.headers.get('host', '')}", *([] if origin is None else [origin])]
            return all(is_loopback(_host_of(name)) for name in names)
        own = urlsplit(self._issuer.settings.public_url or "")
        return origin is None or origin in (*self._issuer.settings.origins, f"{own.scheme}://{own.netloc}")

    def _resource(self, request: Request) -> str:
        assert self._issuer is not None
        return self._issuer.settings.public_url or f"{request.base_url}mcp"

    async def metadata(self, request: Request) -> Response:
        assert self._issuer is not None
        described = {
            "resource": self._resource(request),
            "authorization_servers": [self._issuer.settings.issuer],
            "bearer_methods_supported": ["header"],
        }
        return JSONResponse(described, headers={"Access-Control-Allow-Origin": "*"})
