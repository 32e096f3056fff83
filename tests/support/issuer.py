"""A token issuer on loopback."""

import hashlib
import json
import secrets
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "https://tools.example/mcp"
CONSOLE = {"client_id": "console", "client_secret": "a secret: 100%+"}


class Issuer:
    """`routes` maps a path to a function from the request handler to (status, headers, JSON body or page)."""

    def __init__(self):
        self.keys, self.requests = {}, []
        self.routes = {"/jwks": self._jwks, "/.well-known/openid-configuration": lambda _: (200, {}, self.metadata)}
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.requests.append(self.path)
                route = issuer.routes.get(self.path.partition("?")[0], lambda _: (404, {}, {}))
                status, headers, body = route(self)
                self.send_response(status)
                for name, value in ({"content-type": "application/json"} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.metadata = {"issuer": self.url, "jwks_uri": f"{self.url}/jwks"}
        self.config = {"issuer": self.url, "audience": AUDIENCE}
        self.rotate()

    def rotate(self, *, withdraw=False):
        if withdraw:
            self.keys.clear()
        self.kid = f"key-{time.monotonic_ns()}"
        self.keys[self.kid] = ec.generate_private_key(ec.SECP256R1())

    def _jwks(self, _):
        public = jwt.algorithms.ECAlgorithm.to_jwk
        return (
            200,
            {},
            {"keys": [public(key.public_key(), as_dict=True) | {"kid": kid} for kid, key in self.keys.items()]},
        )

    def token(self, sub="user-1", tenant="acme", **claims):
        usual = {"iss": self.url, "aud": AUDIENCE, "exp": time.time() + 3600, "sub": sub, "tenant": tenant}
        payload = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(payload, self.keys[self.kid], "ES256", {"kid": self.kid})

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class SignInIssuer(Issuer):
    """Signs in whoever posts their claims, as JSON, to its form."""

    def __init__(self):
        super().__init__()
        self._codes = {}
        self.routes |= {"/authorize": self._authorize, "/token": self._redeem}
        self.metadata |= {
            "authorization_endpoint": f"{self.url}/authorize?realm=test",
            "token_endpoint": f"{self.url}/token",
            "authorization_response_iss_parameter_supported": True,
        }
        self.config |= {"console": CONSOLE}

    def _authorize(self, request):
        asked = dict(parse_qsl(urlsplit(request.path).query))
        usual = {"realm": "test", "response_type": "code", "code_challenge_method": "S256", "client_id": "console"}
        if not usual.items() <= asked.items() or "openid" not in asked["scope"].split():
            return 400, {}, {"error": "invalid_request"}
        if request.command == "GET":
            return 200, {"content-type": "text/html"}, b"<form method=post><input name=claims></form>"
        code = secrets.token_urlsafe()
        self._codes[code] = asked, json.loads(_form(request)["claims"])
        answer = urlencode({"code": code, "state": asked["state"], "iss": self.url})
        return 302, {"location": f"{asked['redirect_uri']}?{answer}"}, {}

    def _redeem(self, request):
        form, basic = _form(request), b64decode(request.headers.get("authorization", "").removeprefix("Basic "))
        if [unquote_plus(each) for each in basic.decode().split(":")] != list(CONSOLE.values()):
            return 401, {}, {"error": "invalid_client"}
        asked, claims = self._codes.pop(form["code"], ({}, {}))
        challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        if (challenge, form["redirect_uri"]) != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return 400, {}, {"error": "invalid_grant"}
        return 200, {}, {"id_token": self.token(**{"aud": asked["client_id"], "nonce": asked["nonce"]} | claims)}


def _form(request):
    return dict(parse_qsl(request.rfile.read(int(request.headers["content-length"])).decode()))
