"""The collector stores no secret of another tool's span, though it has no rule of redaction."""

import asyncio

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracemask_collector.server.intake import Intake, Limits, parse_protobuf
from tracemask_collector.spool import Spool


def test_a_secret_never_reaches_the_spool(tmp_path):
    request, key = ExportTraceServiceRequest(), "ghp_" + "aB3" * 12
    for scope, attribute in (("other", "input.value"), ("tracemask", "tracemask.input")):
        spans = request.resource_spans.add().scope_spans.add(scope={"name": scope}).spans
        span = spans.add(trace_id=b"t" * 16, span_id=b"s" * 8, name="chat")
        span.start_time_unix_nano = span.end_time_unix_nano = 1
        span.attributes.add(key=attribute).value.string_value = f'"{key}"'
    intake = Intake(Spool(tmp_path), Limits())
    asyncio.run(intake.accept(request.SerializeToString(), parse_protobuf))
    intake.close()
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*.otlp"))
    assert stored.count(b"[credential") == 2 and key.encode() not in stored
