"""A server on the Python SDK, over Streamable HTTP on loopback. It prints its port.

With OTEL_EXPORTER_OTLP_ENDPOINT set, it exports the SDK's own spans.
"""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def sdk_server(environment, *flags):
    """Yields its config. Flag: --json answers with JSON bodies instead of event streams."""
    with subprocess.Popen([sys.executable, __file__, *flags], stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield {"url": f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"}
        finally:
            process.kill()


def export_spans():
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    provider = TracerProvider(resource=Resource({"service.name": "upstream"}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def main():
    # Listening already, so that Toolkeeper can start while the SDK is imported.
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)

    import uvicorn
    from mcp.server.mcpserver import Context, MCPServer
    from mcp_types import ToolAnnotations

    if "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ:
        export_spans()
    server, notes = MCPServer("notes", log_level="WARNING"), []

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def list_notes(context: Context) -> dict[str, object]:
        return {"notes": notes, "version": context.request_context.protocol_version}

    @server.tool()
    def add_note(text: str) -> str:
        notes.append(text)
        return "added"

    app = server.streamable_http_app(json_response="--json" in sys.argv)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main()
