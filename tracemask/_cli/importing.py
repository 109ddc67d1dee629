"""The commands that move traces in and out of a store: `import` and `export`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tracemask._cli import costs, options, output
from tracemask._experiments.spending.report import cost_report
from tracemask._replay.api import open_store
from tracemask._report.files import require_writable
from tracemask._report.wording import counted
from tracemask._values.content import nodes, tag_of
from tracemask._values.secrets import note_environment
from tracemask_collector import exports
from tracemask_collector.errors import UsageError
from tracemask_collector.foreign import cases, content, files, is_foreign
from tracemask_collector.foreign.settling import settle
from tracemask_collector.foreign.trees import Tree
from tracemask_collector.redaction import Redactor
from tracemask_collector.secrets.received import scrub
from tracemask_collector.spans import Span
from tracemask_collector.store import Store

_MOST_NOTES = 5
_BATCH_BYTES = 8 * 2**20


def import_(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="OpenTelemetry spans, or an export of Langfuse, LangSmith, LiteLLM or Phoenix.",
        ),
    ],
    store: options.StoreFolder = None,
    redact: options.Redact = None,
) -> None:
    """Store traces that other tools wrote, and show what each component costs."""
    redactor = options.redactor(redact)
    note_environment()
    opened = open_store(store)
    trace_ids: set[str] = set()
    faults: list[str] = []
    before = _count_spans(opened)
    read: set[tuple[bytes, bytes]] = set()
    for path in paths:
        ids, problems = _import_file(path, opened, redactor)
        traces = {trace_id.hex() for trace_id, _ in ids}
        if ids:
            output.note(f"{path}: {counted(len(ids), 'span')} in {counted(len(traces), 'trace')}.")
        if len(problems) > _MOST_NOTES:
            problems[_MOST_NOTES:] = [
                f"It has {counted(len(problems) - _MOST_NOTES, 'more fault')}."
            ]
        faults += [f"{path}: {problem}" for problem in problems]
        trace_ids |= traces
        read |= ids
    if read:
        settle(opened)
        if (known := len(read) - (_count_spans(opened) - before)) > 0:
            output.note(f"{counted(known, 'span')} of these had been stored before.")
        costs.show(cost_report(opened, sorted(trace_ids), context.obj.prices))
    for fault in faults:
        output.note(f"tracemask: {fault}")
    if faults:
        raise typer.Exit(2)


def _count_spans(store: Store) -> int:
    return 0 if store.is_empty() else int(store.rows("SELECT count(*) AS n FROM spans")[0]["n"])


def _import_file(
    path: Path, store: Store, redactor: Redactor | None
) -> tuple[set[tuple[bytes, bytes]], list[str]]:
    """Spool a file's spans. Return their trace and span ids, and why anything was not spooled."""
    ids: set[tuple[bytes, bytes]] = set()
    problems = []
    batch = bytearray()  # protobuf reads requests that are joined as one
    for piece in files.read(path):
        if isinstance(piece, str):
            problems.append(piece)
            continue
        scrub(piece)
        if redactor:
            redactor.request(piece)
        ids.update((span.trace_id, span.span_id) for span in files.spans_in(piece))
        batch += piece.SerializeToString()
        if len(batch) >= _BATCH_BYTES:
            _spool(store, batch)
    if batch:
        _spool(store, batch)
    return ids, problems


def _spool(store: Store, batch: bytearray) -> None:
    try:
        store.spool.append(bytes(batch))
    except OSError as error:
        raise UsageError(f"Cannot write to the store {store.folder}: {error.strerror}.") from None
    batch.clear()


def export(
    store: options.StoreFolder = None,
    otlp: Annotated[
        Path | None, Option(metavar="FILE", help="Write OTLP JSON; to a .jsonl, a trace a line.")
    ] = None,
    parquet: Annotated[Path | None, Option(metavar="FILE", help="Write the table spans.")] = None,
    case_file: Annotated[
        Path | None,
        Option("--cases", metavar="FILE", help="Write the traces' inputs, for --inputs."),
    ] = None,
    taken_from: Annotated[
        str | None, Option("--from", metavar="NAME", help="The span whose input is the case.")
    ] = None,
) -> None:
    """Write the store's spans as OTLP JSON or Parquet, or its inputs as cases."""
    if not (otlp or parquet or case_file):
        raise UsageError("Say what to write: --otlp FILE, --parquet FILE or --cases FILE.")
    if taken_from is not None and not case_file:
        raise UsageError("--from picks the input of a case, so it needs --cases FILE.")
    if output.STANDARD_OUTPUT in (otlp, parquet):
        raise UsageError("Only --cases can write to standard output. Give a file's name.")
    if case_file and case_file.suffix.lower() in (".csv", ".tsv"):
        raise UsageError(f"Cases are written as JSON Lines. Name the file {case_file.stem}.jsonl.")
    require_writable(otlp, parquet, case_file)
    opened = open_store(store)
    opened.require_traces()
    settle(opened)
    for file, write in ((otlp, exports.write_otlp_json), (parquet, exports.write_parquet)):
        if file:
            try:
                output.note(f"Wrote {counted(write(opened, file), 'span')} to {file}.")
            except OSError as error:
                raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
    if case_file:
        _write_cases(opened, case_file, taken_from)


def _write_cases(store: Store, file: Path, taken_from: str | None) -> None:
    lines: dict[str, str] = {}
    left_out: Counter[str] = Counter()
    for spans in exports.whole_traces(store, "baseline_id IS NULL"):
        try:
            value = _input(spans, taken_from)
        except cases.NoInput as why:
            left_out[str(why)] += 1
            continue
        key = json.dumps(value, sort_keys=True)
        if key in lines:
            left_out["an earlier trace has the same input"] += 1
        else:
            lines[key] = content.dumps({"id": spans[0].trace_id, "input": value}) + "\n"
    for reason in _reasons(left_out):
        output.note(reason)
    if not lines:
        raise UsageError(
            "No trace has an input that can be run again, so no cases were written. "
            "If an inner span has the app's input, name it with --from."
        )
    output.write(file, "".join(lines.values()))
    if file != output.STANDARD_OUTPUT:
        output.note(
            f"Wrote {counted(len(lines), 'case')} to {file}. "
            f"Next: tracemask trim app.py:answer --inputs {file}"
        )


def _input(spans: list[Span], taken_from: str | None) -> Any:
    if any(is_foreign(span) and span.role == "root" for span in spans):
        return cases.app_input(Tree(spans), taken_from)
    chosen = (s for s in spans if (s.name == taken_from if taken_from else s.role == "root"))
    span = next(chosen, None)
    if span is None or span.input is None:
        raise cases.NoInput(f"no input is stored for {taken_from or 'the root'}")
    value = json.loads(span.input)
    if any(map(tag_of, nodes(value))):
        raise cases.NoInput(f"the input of {span.name} is not plain JSON; audit the trace itself")
    if cases.is_redacted(span.input):
        raise cases.NoInput(f"the input of {span.name} was redacted")
    return value


def _reasons(left_out: Counter[str]) -> Iterator[str]:
    common = left_out.most_common(_MOST_NOTES)
    for reason, count in common:
        yield f"Left out {counted(count, 'trace')}: {reason}."
    if rest := left_out.total() - sum(count for _, count in common):
        yield f"Left out {counted(rest, 'trace')} for other reasons."
