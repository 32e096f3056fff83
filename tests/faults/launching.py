"""Mock servers on each transport, or behind a shell as `npx` and `uvx` would put them."""

from tests.support.world import program

TRANSPORTS = ("stdio", "events", "plain")


def on(transport, world, name, *tools, **spec):
    """A mock named NAME-TRANSPORT: a process, or at a URL that answers with event streams or plain JSON."""
    mock = world.mock(f"{name}-{transport}", *tools, plain=transport == "plain", **spec)
    return mock if transport == "stdio" else mock.serve_http()


def launched(mock, script):
    """The mock's config, with a shell script in which "$@" is the server."""
    return {"command": program("sh"), "args": ["-c", script, "launcher", mock.config["command"], *mock.config["args"]]}


def answer(result):
    """A step that answers with this very text as its result."""
    return {"raw": '{"jsonrpc":"2.0","id":ID,"result":' + result + "}"}
