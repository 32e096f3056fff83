"""Where spans and metrics go: OTLP as the `OTEL_*` variables say, and a file."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from broker.files import private_folder
from broker.version import NAME, VERSION

_FILE_DELAY_MILLIS = 200
_SECONDS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)


class FileExporter(SpanExporter):
    def __init__(self, path: Path) -> None:
        self._path = path

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        lines = "".join(f"{span.to_json(indent=None)}\n" for span in spans)
        private_folder(self._path.parent)
        # One unbuffered append, so that the lines of several processes do not mix.
        with self._path.open("ab", buffering=0) as file:
            file.write(lines.encode())
        return SpanExportResult.SUCCESS


def _otlp_is_on(signal: str) -> bool:
    chosen = os.environ.get(f"OTEL_{signal}_EXPORTER")
    addressed = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    return "otlp" in chosen if chosen else bool(addressed)


class Providers:
    def __init__(self, file: Path | None) -> None:
        resource = Resource.create({"service.version": VERSION})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": NAME}))
        self._processors = []
        if file:
            self._processors.append(BatchSpanProcessor(FileExporter(file), schedule_delay_millis=_FILE_DELAY_MILLIS))
        if _otlp_is_on("TRACES"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            self._processors.append(BatchSpanProcessor(OTLPSpanExporter()))
        traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        for processor in self._processors:
            traces.add_span_processor(processor)
        self.tracer = traces.get_tracer(NAME, VERSION)

        readers: list[MetricReader] = []
        if _otlp_is_on("METRICS"):
            from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
        self.measuring = bool(readers)
        self._metrics = MeterProvider(readers, resource, shutdown_on_exit=False)
        meter = self._metrics.get_meter(NAME, VERSION)
        self.served, self.sent = (
            meter.create_histogram(f"mcp.{side}.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS)
            for side in ("server", "client")
        )
        self.decisions = meter.create_counter("toolkeeper.decisions", "{call}")

    def flushing(self) -> list[threading.Thread]:
        endings = [*(processor.shutdown for processor in self._processors), self._metrics.shutdown]
        threads = [threading.Thread(target=ending, daemon=True) for ending in endings]
        for thread in threads:
            thread.start()
        return threads
