"""What the tests of resources, prompts and servers' own questions have in common."""

from tests.support.host import HANDSHAKE
from tests.support.world import eventually

ABLE = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": True}}
FRESH = {"ttlMs": 0, "cacheScope": "private"}
SAMPLED = {"role": "assistant", "content": {"type": "text", "text": "A fine book"}, "model": "m"}
HOST_ROOTS = {"roots": [{"uri": "file:///projects/one", "name": "one"}]}
SERVER_ERAS = ("handshake", "stateless")


def offering(scheme, said, *, paths=("a",), prompts=("greet",)):
    """The part of a mock's spec that gives it resources and prompts, all of which read `said`."""
    results = {
        "resources/list": {"resources": [{"uri": f"{scheme}://{path}", "name": path} for path in paths], **FRESH},
        "resources/templates/list": {
            "resourceTemplates": [{"uriTemplate": f"{scheme}://items/{{id}}", "name": "item"}],
            **FRESH,
        },
        "resources/read": {"contents": [{"uri": f"{scheme}://a", "text": said}], **FRESH},
        "resources/subscribe": {},
        "resources/unsubscribe": {},
        "prompts/list": {"prompts": [{"name": name, "arguments": [{"name": "who"}]} for name in prompts], **FRESH},
        "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": said}}]},
        "completion/complete": {"completion": {"values": [said], "total": 1}},
        "logging/setLevel": {},
    }
    changing = {"listChanged": True}
    capabilities = {"tools": changing, "prompts": changing, "resources": changing | {"subscribe": True}}
    return {
        "methods": {method: {"result": result, "effect": False} for method, result in results.items()},
        "capabilities": capabilities | {"logging": {}, "completions": {}},
    }


def listen(host, **wanted):
    """Follows lists and resources as the host's era does. Returns a function that stops following the resources."""
    if host.version == HANDSHAKE:
        uris = wanted.get("resourceSubscriptions", ())
        for uri in uris:
            host.request("resources/subscribe", {"uri": uri})
        return lambda: [host.request("resources/unsubscribe", {"uri": uri}) for uri in uris]
    acknowledged = "notifications/subscriptions/acknowledged"
    before = len(host.notified(acknowledged))
    stream = host.begin("subscriptions/listen", {"notifications": wanted})
    assert eventually(lambda: host.notified(acknowledged)[before:], 10)[0]["notifications"] == wanted
    return lambda: host.send({"method": "notifications/cancelled", "params": {"requestId": stream.id}})
