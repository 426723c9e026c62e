"""Take data out of a store: tables as Parquet or CSV, and spans as OTLP."""

from __future__ import annotations

import contextlib
import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from tracekit.core.errors import TracekitError, suggest
from tracekit.core.progress import Progress
from tracekit.read import otlp_writer
from tracekit.spans import attrs
from tracekit.spans.span import Span
from tracekit.store import carried_labels, labels, refresh
from tracekit.store.connection import Connection, column, literal
from tracekit.store.database import Database
from tracekit.store.selection import Selection

TABLES = ("runs", "invocations", "steps", "findings", "spans", "labels")
FORMATS = ("parquet", "csv", "otlp", "otlp-protobuf")
_ENDINGS = {".parquet": "parquet", ".csv": "csv", ".jsonl": "otlp", ".json": "otlp", ".pb": "otlp-protobuf"}
_TRACES_PER_ROUND = 1000
_SPANS_PER_REQUEST = 512


def export(
    database: Database,
    target: str,
    format: str | None,
    table: str | None,
    selection: Selection,
    progress: Progress,
) -> int:
    """Returns the number of rows or spans written. A file appears under its name only when complete."""
    format = format or _ENDINGS.get(Path(target.lower().removesuffix(".gz")).suffix)
    if format not in FORMATS:
        hint = f"end the name with {', '.join(_ENDINGS)}, or give --to {' | '.join(FORMATS)}."
        raise TracekitError(f"the format for {target} is not known.", hint)
    if table is not None and table not in TABLES:
        raise TracekitError(f"there is no table called {table!r}.", suggest(table, TABLES))
    if format.startswith("otlp") and table not in (None, "spans"):
        raise TracekitError(f"OTLP holds spans, not {table}.", "export that table as .parquet or .csv.")
    if target != "-" and Path(target).resolve() == database.path:
        raise TracekitError(f"{target} is the store itself.", "choose another file.")
    with whole_file(target) as draft:
        if format.startswith("otlp"):
            with gzip.open(draft, "wb", 3) if target.endswith(".gz") else draft.open("wb") as file:
                return _write_spans(database, cast(IO[bytes], file), format, selection, progress)
        with database.reading() as connection:
            return _copy(connection, draft, format, target.endswith(".gz"), table or "runs", selection)


@contextlib.contextmanager
def whole_file(target: str) -> Iterator[Path]:
    folder = None if target == "-" else Path(target).expanduser().resolve().parent
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".tracekit-", dir=folder) as workshop:
        draft = Path(workshop, "export")
        yield draft
        if folder:
            draft.chmod(0o600)
            draft.replace(Path(target).expanduser())
        else:
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)


def _traces(connection: Connection, selection: Selection) -> tuple[str, list[object]]:
    """A condition on `trace_id`. With no filter, it also includes traces that are not runs."""
    where, parameters = selection.sql(connection)
    chosen = f"trace_id IN (SELECT unnest(trace_ids) FROM runs WHERE {where})"
    return ("true", []) if selection == Selection() else (chosen, parameters)


def _copy(
    connection: Connection, draft: Path, format: str, compress: bool, table: str, selection: Selection
) -> int:
    hidden = ("batch", "attributes") if table == "runs" else ("batch",)
    described = connection.execute(f"DESCRIBE {table}").fetchall()
    kinds = {name: kind for name, kind, *_ in described if name not in hidden}
    if "run_id" in kinds:
        where, parameters = selection.sql(connection)
        where = f"run_id IN (SELECT run_id FROM runs WHERE {where})"
    else:
        where, parameters = _traces(connection, selection)
    columns = (
        for_spreadsheet(name, kind) if format == "csv" else f'"{name}"' for name, kind in kinds.items()
    )
    order = "ORDER BY started_at, run_id" if table == "runs" else ""
    options = (
        f"csv, HEADER, COMPRESSION {'gzip' if compress else 'none'}"
        if format == "csv"
        else "parquet, COMPRESSION zstd"
    )
    query = f"SELECT {', '.join(columns)} FROM {table} WHERE {where} {order}"
    return int(
        column(connection, f"COPY ({query}) TO {literal(os.fspath(draft))} (FORMAT {options})", parameters)[0]
    )


def for_spreadsheet(name: str, kind: str) -> str:
    """Lists become JSON. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if kind.endswith("[]"):
        return f'to_json("{name}")::VARCHAR AS "{name}"'
    if kind.startswith("TIMESTAMP"):
        return f"""strftime("{name}", '%Y-%m-%dT%H:%M:%S.%fZ') AS "{name}\""""
    if kind != "VARCHAR":
        return f'"{name}"'
    return rf"""regexp_replace("{name}", '^(\s*[=+@＝＋－＠-]|[\t\r\n])', '''\1') AS "{name}" """


def _write_spans(
    database: Database, file: IO[bytes], format: str, selection: Selection, progress: Progress
) -> int:
    with database.reading() as connection:
        where, parameters = _traces(connection, selection)
        sql = f"SELECT trace_id FROM spans WHERE {where} GROUP BY ALL ORDER BY min(batch), trace_id"
        trace_ids = column(connection, sql, parameters)
    written = 0
    for at in range(0, len(trace_ids), _TRACES_PER_ROUND):
        with (
            database.reading() as connection
        ):  # Release the lock between rounds, so that writers get their turn.
            traces = refresh.load_spans(connection, trace_ids[at : at + _TRACES_PER_ROUND])
            given = labels.of_traces(connection, traces)
            others = carried_labels.of_traces(connection, traces)
        for trace_id, rows in others.items():
            carried_labels.attach(traces[trace_id], rows, database.privacy)
        spans = [
            span for trace_id, found in traces.items() for span in _labelled(found, given.get(trace_id, {}))
        ]
        encode = otlp_writer.json_line if format == "otlp" else otlp_writer.protobuf_frame
        file.writelines(
            encode(spans[i : i + _SPANS_PER_REQUEST]) for i in range(0, len(spans), _SPANS_PER_REQUEST)
        )
        written += len(spans)
        progress("Exporting", at + len(traces), len(trace_ids))
    return written


def _labelled(spans: list[Span], values: dict[str, str]) -> list[Span]:
    """Add a trace's outcome and tags as attributes of its outermost spans."""
    ids = {span.span_id for span in spans}
    for span in spans if values else ():
        if span.name and span.parent_id not in ids:
            span.attributes |= {attrs.LABEL_PREFIX + key: value for key, value in values.items()}
    return spans
