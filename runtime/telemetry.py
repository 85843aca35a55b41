"""OpenTelemetry, through its API alone. Until the application sets a provider, nothing is imported or measured.

No span or metric holds what a user or a model wrote. Metrics hold no ids.
"""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span, SpanContext, Tracer

SYSTEM = "turnkeeper"
_NOTHING = nullcontext()
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 1800)


def tracer() -> "Tracer | None":
    api = sys.modules.get("opentelemetry.trace")
    return _tracer_of(_provider(api, "get_tracer_provider")) if api else None


def instruments() -> "Instruments | None":
    api = sys.modules.get("opentelemetry.metrics")
    return _instruments_of(_provider(api, "get_meter_provider")) if api else None


def _provider(api: ModuleType, getter: str) -> Any:
    get = getattr(api, getter, None)  # another thread may still be importing it
    provider = get and get()
    return None if "Proxy" in type(provider).__name__ else provider


@lru_cache(maxsize=1)
def _tracer_of(provider: Any) -> "Tracer | None":
    return provider.get_tracer(SYSTEM) if provider else None


@lru_cache(maxsize=1)
def _instruments_of(provider: Any) -> "Instruments | None":
    return Instruments(provider.get_meter(SYSTEM)) if provider else None


class Instruments:
    def __init__(self, meter: Any) -> None:
        def seconds(name: str, description: str) -> Any:
            return meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=_SECONDS)

        self.queue_wait = seconds("turnkeeper.queue.wait", "From a message's joining the queue until a turn has it")
        self.turn_time = seconds("turnkeeper.turn.duration", "From a turn's first start until its end")
        self.commit_time = seconds("turnkeeper.commit.duration", "One batch at the store")
        self.turns = meter.create_counter("turnkeeper.turns", "{turn}", "Turns that ended")
        self.holds = meter.create_counter("turnkeeper.holds", "{hold}", "Holds that began")
        self.commits = meter.create_counter("turnkeeper.commits", "{commit}", "Steps of sessions sent to the store")


def attributes(operation: str, session_id: str) -> dict[str, Any]:
    return {
        "messaging.system": SYSTEM,
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": SYSTEM,
        "messaging.message.conversation_id": session_id,
    }


@contextmanager
def sending(tracer: "Tracer", session_id: str) -> "Iterator[Span]":
    """The span of a submit."""
    from opentelemetry.trace import SpanKind

    span = tracer.start_span(f"send {SYSTEM}", kind=SpanKind.PRODUCER, attributes=attributes("send", session_id))
    try:
        yield span
    except Exception as error:
        fail(span, getattr(error, "code", type(error).__name__))
        raise
    finally:
        span.end()


def fail(span: "Span", kind: str) -> None:
    """An error's message may quote a prompt, so only its kind is recorded."""
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def traceparent_of(span: "Span | None") -> str | None:
    context = span.get_span_context() if span else None
    if context is None or not context.is_valid:
        return None
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"


def span_of(traceparent: str) -> "Span":
    """A span of another process, or of an earlier one. It is invalid if `traceparent` is."""
    from opentelemetry.trace import get_current_span
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return get_current_span(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))


def context_of(traceparent: str | None) -> "SpanContext | None":
    context = span_of(traceparent).get_span_context() if traceparent else None
    return context if context and context.is_valid else None


def current(span: "Span | None") -> AbstractContextManager[object]:
    """Make `span` the current one, without ending it or recording exceptions on it."""
    if span is None:
        return _NOTHING
    from opentelemetry.trace import use_span

    return use_span(span, record_exception=False, set_status_on_exception=False)
