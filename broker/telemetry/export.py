"""Where spans and metrics go: OTLP as the `OTEL_*` variables say, and a file."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from broker.files import private_folder
from broker.version import NAME, VERSION

log = logging.getLogger(__name__)
T = TypeVar("T")

_FILE_DELAY_MILLIS = 200
_SECONDS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)


class FileExporter(SpanExporter):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._failing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        lines = "".join(f"{span.to_json(indent=None)}\n" for span in spans)
        try:
            private_folder(self._path.parent)
            # One unbuffered append, so that the lines of several processes do not mix.
            with open(self._path, "ab", buffering=0, opener=partial(os.open, mode=0o600)) as file:
                file.write(lines.encode())
        except OSError as error:
            if not self._failing:
                log.error("Spans cannot be written to telemetry.file: %s", error)
            self._failing = True
            return SpanExportResult.FAILURE
        self._failing = False
        return SpanExportResult.SUCCESS


def _otlp_is_on(signal: str) -> bool:
    chosen = os.environ.get(f"OTEL_{signal}_EXPORTER")
    addressed = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    return "otlp" in chosen if chosen else bool(addressed)


def _spans_to_file(path: Path) -> BatchSpanProcessor:
    return BatchSpanProcessor(FileExporter(path), schedule_delay_millis=_FILE_DELAY_MILLIS)


def _spans_to_collector() -> BatchSpanProcessor:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return BatchSpanProcessor(OTLPSpanExporter())


def _metrics_to_collector() -> MetricReader:
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

    return PeriodicExportingMetricReader(OTLPMetricExporter())


def _if_usable(what: str, build: Callable[[], T]) -> list[T]:
    """A mistake in a variable costs that export, never a call."""
    try:
        return [build()]
    except Exception as error:
        log.error("%s are not exported. Check the OTEL_* variables: %s", what, error)
        return []


class Providers:
    def __init__(self, file: Path | None) -> None:
        resource = Resource.create({"service.version": VERSION})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": NAME}))
        self._processors = _if_usable("Spans", partial(_spans_to_file, file)) if file else []
        if _otlp_is_on("TRACES"):
            self._processors += _if_usable("Spans", _spans_to_collector)
        traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        for processor in self._processors:
            traces.add_span_processor(processor)
        self.tracer = traces.get_tracer(NAME, VERSION)

        readers = _if_usable("Metrics", _metrics_to_collector) if _otlp_is_on("METRICS") else []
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
