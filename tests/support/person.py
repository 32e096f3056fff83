"""Somebody at a team's console, over plain HTTP, as if through a proxy that ends TLS."""

import json
import re
from urllib.parse import urlsplit

from tests.support.issuer import AUDIENCE
from tests.support.replica import HTTP

PUBLIC = urlsplit(AUDIENCE).netloc


class Person:
    """Each request goes to the next of the replicas."""

    def __init__(self, *replicas):
        self.replicas, self.cookies, self.csrf = list(replicas), {}, ""

    def request(self, method, path, headers=None, **form):
        self.replicas.append(replica := self.replicas.pop(0))
        sent = {"host": PUBLIC, "cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}
        sent |= {"origin": f"https://{PUBLIC}"} if method == "POST" else {}
        data = {"csrf": self.csrf} | form if method == "POST" else None
        with HTTP.stream(method, f"{replica.base}/console{path}", headers=sent | (headers or {}), data=data) as answer:
            if answer.headers.get("content-type", "").startswith("text/event-stream"):
                answer.said = next(line for line in answer.iter_lines() if line.startswith("data:"))
            else:
                answer.said = answer.read().decode()
        self.cookies |= dict(each.split(";")[0].split("=", 1) for each in answer.headers.get_list("set-cookie"))
        return answer

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, **form):
        return self.request("POST", path, **form)

    def way_back(self, start="/sign-in", **claims):
        """Goes to the issuer, and returns the path of the callback that it sends the browser to."""
        answer = HTTP.post(self.get(start).headers["location"], data={"claims": json.dumps(claims)})
        return answer.headers["location"].removeprefix(f"https://{PUBLIC}/console")

    def sign_in(self, sub, tenant="acme", **claims):
        assert self.get(self.way_back(sub=sub, tenant=tenant, **claims)).status_code == 303
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/").said)[1]
        return self
