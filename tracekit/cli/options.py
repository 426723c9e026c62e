"""Options that several commands share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracekit.cli import output
from tracekit.core.errors import TracekitError

if TYPE_CHECKING:
    from tracekit.api import Store

Db = Annotated[
    str | None,
    typer.Option("--db", metavar="FILE", help="The store's DuckDB file. [default: tracekit.duckdb]"),
]
Config = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="Settings file. [default: tracekit.toml]")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
NoContent = Annotated[
    bool, typer.Option("--no-content", help="Leave messages, arguments and results out of the page.")
]
Markdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown.")]
Out = Annotated[
    list[str] | None, typer.Option("--out", "-o", metavar="FILE", help="Write a .html, .md or .json file.")
]
Agent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's runs.")]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="TIME", help="Only runs since this date, time (UTC) or age, such as 7d."),
]
Until = Annotated[
    str | None, typer.Option("--until", metavar="TIME", help="Only runs before this date, time or age.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="KEY=VALUE",
        help="Only runs with this value in a column, tag or attribute. Also != < <= > >=, as in 'turns>10'.",
    ),
]
Format = Annotated[
    str | None, typer.Option("--from", metavar="FORMAT", help="The files' format, if it is not detected.")
]
Map = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="FIELD=COLUMN",
        help="Say which column of your own log holds a field, or give encoding=NAME.",
    ),
]
Content = Annotated[
    str | None,
    typer.Option(
        "--content", metavar="MODE", help="keep, redact or drop messages and tool data. [default: keep]"
    ),
]
GroupBy = Annotated[
    str | None,
    typer.Option(
        "--group-by",
        metavar="KEY",
        help="What counts as one run: trace, agent, or an attribute such as session.id. Saved in the store.",
    ),
]

TlsCert = Annotated[
    str | None, typer.Option("--tls-cert", metavar="FILE", help="Speak TLS with this PEM certificate chain.")
]
TlsKey = Annotated[
    str | None, typer.Option("--tls-key", metavar="FILE", help="The certificate's private key, as PEM.")
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Processes for large jobs. [default: one per core, up to 4]"),
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the work on this Dask cluster.")]

_LARGE_BYTES = 64 * 2**20


def pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given or ():
        key, equals, value = text.encode(errors="replace").decode().partition("=")
        if not equals or not key.strip():
            raise TracekitError(f"{flag} {text} is not KEY=VALUE.", f"write it as in {flag} variant=baseline")
        if found.get(key.strip(), value) != value:
            raise TracekitError(f"{flag} gives {key.strip()} two different values.")
        found[key.strip()] = value
    return found


def filters(
    agent: str | None, since: str | None, until: str | None, where: list[str] | None
) -> dict[str, Any]:
    return {"agent": agent, "since": since, "until": until, "where": conditions(where)}


def conditions(where: list[str] | None) -> list[str]:
    """The texts of --where, checked before any work is done."""
    from tracekit.store.selection import parse_condition

    parsed = map(parse_condition, where or ())
    pairs([f"{key}={value}" for key, operator, value in parsed if operator == "="], "--where")
    return where or []


@contextlib.contextmanager
def store(
    db: str | None,
    config_file: str | None,
    *,
    scratch: bool = False,
    reads: list[str] | None = None,
    checks: bool = False,
    **settings: Any,
) -> Iterator[Store]:
    """The store, with a progress bar and worker processes for as long as the block lasts.

    It syncs before its first read only.
    Workers start early where the files that a command `reads`, or the store that it `checks`, are large.
    """
    from tracekit.core import config_loading, workers

    # Polars' allocator would keep freed memory for a second more, which is 200 MB on a large store.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "muzzy_decay_ms:0")
    loaded = config_loading.load(config_file, db=db, **settings)
    with (
        workers.Workers(loaded.workers or workers.default_count()).kept() as pool,
        output.progress_bar() as progress,
    ):
        files = [] if loaded.scheduler else reads or [loaded.db] * checks
        if sum(Path(file).stat().st_size for file in files if os.path.isfile(file)) >= _LARGE_BYTES:  # noqa: PTH113
            modules = ["tracekit.ingest.local", "genai_prices"] if reads else ["tracekit.diagnosis.chunks"]
            pool.warm_up(*modules)
        from tracekit import api

        with (
            api.scratch(loaded, progress, pool)
            if scratch
            else api.Store(loaded, progress, pool, sync_once=True) as opened
        ):
            yield opened


def require_files_or_store(paths: list[str] | None, db: str | None, verb: str) -> None:
    if paths and db:
        raise TracekitError(
            "--db cannot be used with log files.", f"give files to {verb} them, or --db to {verb} a store."
        )
