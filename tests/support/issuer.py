"""A token issuer on loopback."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

AUDIENCE = "https://tools.example/mcp"


class Issuer:
    """`routes` maps a path to a function from the request handler to (status, headers, JSON body)."""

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
                self.wfile.write(json.dumps(body).encode())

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
