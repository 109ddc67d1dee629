"""Moving spool files into the `spans` table, each span once."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import duckdb
import pyarrow
from google.protobuf.message import DecodeError
from pydantic_core import to_json

from tracemask_collector import otlp
from tracemask_collector.spans import Span

COLUMNS = [field.name for field in dataclasses.fields(Span)]
ROUND_BYTES = 48 * 2**20  # of the spool, in one INSERT. Each looks through all the stored ids.
_BATCH_SPANS = 512

_TYPES = {
    "path": pyarrow.list_(pyarrow.string()),
    "side_effects": pyarrow.bool_(),
    **dict.fromkeys(("start_ns", "end_ns", "model_calls"), pyarrow.int64()),
    **dict.fromkeys(("input_tokens", "output_tokens", "cached_tokens"), pyarrow.int64()),
}
_SCHEMA = pyarrow.schema([(name, _TYPES.get(name, pyarrow.string())) for name in COLUMNS])
_before_attributes = attrgetter(*COLUMNS[:-1])


def rounds(files: Iterable[Path]) -> Iterator[list[Path]]:
    taken: list[Path] = []
    size = 0
    for file in files:
        taken.append(file)
        size += file.stat().st_size
        if size >= ROUND_BYTES:
            yield taken
            taken, size = [], 0
    if taken:
        yield taken


def fold(database: duckdb.DuckDBPyConnection, files: list[Path]) -> None:
    """Insert each span once, then delete its file. After a crash in between, no span is new."""
    try:
        batch = _table(span for file in files for span in otlp.decode(file.read_bytes()))
    except (DecodeError, OverflowError, ValueError):
        if len(files) == 1:
            kept = files[0].rename(files[0].with_suffix(".damaged"))
            logging.getLogger("tracemask").warning("Set aside a damaged spool file: %s", kept)
        else:
            fold(database, files[: len(files) // 2])
            fold(database, files[len(files) // 2 :])
        return
    _insert_new(database, batch)
    for file in files:
        file.unlink(missing_ok=True)


def _insert_new(database: duckdb.DuckDBPyConnection, batch: pyarrow.Table) -> None:
    # Joined by ids alone. An anti join would shuffle the rows and scatter each trace.
    database.register(
        "batch", batch.append_column("place", pyarrow.array(range(len(batch)), "int64"))
    )
    query = "SELECT place FROM batch SEMI JOIN spans USING (trace_id, span_id)"
    if stored := {place for (place,) in database.execute(query).fetchall()}:
        batch = batch.filter([place not in stored for place in range(len(batch))])
    database.register("batch", batch)
    database.execute("INSERT INTO spans BY NAME FROM batch")
    database.unregister("batch")


def _table(spans: Iterable[Span]) -> pyarrow.Table:
    rows = _distinct_rows(spans)
    batches = []
    while some := list(islice(rows, _BATCH_SPANS)):
        batches.append(pyarrow.record_batch(list(zip(*some, strict=True)), schema=_SCHEMA))
    return pyarrow.Table.from_batches(batches, _SCHEMA)


def _distinct_rows(spans: Iterable[Span]) -> Iterator[tuple[Any, ...]]:
    seen = set()
    for span in spans:
        key = span.trace_id + span.span_id
        if key not in seen:
            seen.add(key)
            yield (*_before_attributes(span), to_json(span.attributes, inf_nan_mode="strings"))
