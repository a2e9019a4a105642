"""An OpenTelemetry span for each training step, with one inside it for each phase.

Spans go to the run's folder, and to the collector that OTEL_* names, if any. The first failure in here
switches tracing off, and training goes on.
"""

import functools
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

P = ParamSpec("P")


def _harmless(method: Callable[Concatenate["Steps", P], None]) -> Callable[Concatenate["Steps", P], None]:
    @functools.wraps(method)
    def guarded(self: "Steps", /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            if not self.broken:
                method(self, *args, **kwargs)
        except Exception as error:  # noqa: BLE001 - whatever it is, it is not worth the run
            self.broken = True
            print(f"[devkit] tracing is off: {error!r}", file=sys.stderr)

    return guarded


class Steps:
    """One rank's spans. The phases of a step follow one another, so to enter one is to leave the last."""

    def __init__(self) -> None:
        self.broken = False
        self._step: Any = None
        self._phase: Any = None
        self._connect()

    @_harmless
    def begin(self, iteration: int, phase: str) -> None:
        self.end()
        self._step = self._tracer.start_span("step", attributes={"rl.iteration": iteration})
        self.enter(phase)

    @_harmless
    def enter(self, phase: str) -> None:
        if self._phase:
            self._phase.end()
        if self._step:
            self._phase = self._tracer.start_span(phase, self._inside(self._step))

    @_harmless
    def end(self) -> None:
        for span in filter(None, (self._phase, self._step)):
            span.end()
        self._step = self._phase = None

    @_harmless
    def close(self) -> None:
        """Send what is left. A Ray actor is ended with no chance to do so at exit."""
        self.end()
        self._provider.shutdown()

    @_harmless
    def _connect(self) -> None:
        # Imported here, so that an image without the SDK still trains.
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace import set_span_in_context

        env = os.environ
        rank = int(env.get("RANK", 0))
        ours = {
            "service.name": env.get("DEVKIT_RUN", "devkit"),
            "nv.dl.rank": rank,
            "nv.dl.local_rank": int(env.get("LOCAL_RANK", 0)),
            "nv.dl.world_size": int(env.get("WORLD_SIZE", 1)),
            "nv.dl.role": "trainer",
        }
        theirs = Resource.create().attributes
        named = not str(theirs["service.name"]).startswith("unknown_service")
        resource = Resource({**ours, **{k: v for k, v in theirs.items() if named or k != "service.name"}})
        self._provider = TracerProvider(resource=resource)
        self._tracer, self._inside = self._provider.get_tracer("devkit"), set_span_in_context
        if folder := env.get("DEVKIT_RUN_DIR"):
            file: Any = _FileExporter(
                Path(folder, f"telemetry/spans-{env.get('DEVKIT_ATTEMPT', 1)}-{rank}.jsonl")
            )
            # An eviction loses what has not been written yet.
            self._provider.add_span_processor(BatchSpanProcessor(file, schedule_delay_millis=250))
        if collector := _collector():
            self._provider.add_span_processor(BatchSpanProcessor(collector))


def _collector() -> Any:
    def setting(name: str) -> str | None:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(
            f"OTEL_EXPORTER_OTLP_{name}"
        )

    if not setting("ENDPOINT") or "otlp" not in (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp"):
        return None
    try:
        if setting("PROTOCOL") == "grpc":
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

            return over_grpc.OTLPSpanExporter()
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    except Exception as error:  # noqa: BLE001 - the run's folder still gets its spans
        print(f"[devkit] no spans will reach the collector: {error!r}", file=sys.stderr)
        return None


class _FileExporter:
    """Writes OTLP's JSON, a batch to a line, which a collector can replay. The SDK has no such exporter."""

    def __init__(self, path: Path) -> None:
        self._path, self._complained = path, False

    def export(self, spans: Sequence[Any]) -> None:
        scope = {"scope": {"name": "devkit"}, "spans": list(map(_span, spans))}
        batch = {"resource": {"attributes": _attributes(spans[0].resource.attributes)}, "scopeSpans": [scope]}
        try:
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("a") as file:
                file.write(json.dumps({"resourceSpans": [batch]}, separators=(",", ":")) + "\n")
        except OSError as error:
            if not self._complained:
                print(f"[devkit] spans are being lost: {error}", file=sys.stderr)
            self._complained = True

    def shutdown(self) -> None:
        """It holds nothing open."""


def _span(span: Any) -> dict[str, Any]:
    return {
        "traceId": f"{span.context.trace_id:032x}",
        "spanId": f"{span.context.span_id:016x}",
        **({"parentSpanId": f"{span.parent.span_id:016x}"} if span.parent else {}),
        "name": span.name,
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        **({"attributes": _attributes(span.attributes)} if span.attributes else {}),
    }


def _attributes(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
        for key, value in values.items()
    ]
