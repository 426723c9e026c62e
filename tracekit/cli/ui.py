"""tracekit ui"""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import Annotated

import typer

from tracekit.cli import ingest, options, output
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import listed


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH", help="Log files to explore without keeping a store. [default: the store]"
        ),
    ] = None,
    host: Annotated[
        str,
        typer.Option(
            "--host",
            metavar="ADDRESS",
            help="The address to listen on. A non-loopback address needs TRACEKIT_TOKEN.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(
            "--port", metavar="N", help="0 picks any free one. [default: 4320, or the next that is free]"
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option("--allow-host", metavar="NAME", help="Also answer to this host name.")
    ] = None,
    tls_cert: options.TlsCert = None,
    tls_key: options.TlsKey = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Never write to the store, not even labels.")
    ] = False,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    format: options.Format = None,
    map: options.Map = None,
    group_by: options.GroupBy = None,
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Explore runs in a browser: find any run, read it and label it."""
    options.require_files_or_store(paths, db, "explore")
    if read_only and group_by and not paths:
        raise TracekitError("--group-by changes the store.", "leave out --read-only, or give log files.")
    import msgspec

    from tracekit.core.config_loading import load
    from tracekit.receive import tls
    from tracekit.receive.access import usable_token
    from tracekit.ui import server
    from tracekit.ui.explorer import Explorer

    settings = load(config, db=db, group_by=group_by, tls_cert=tls_cert, tls_key=tls_key)
    token, certificate = usable_token(settings.token), tls.load(settings)
    with (
        server.listen(host, port, token) as listener,
        options.store(db, config, scratch=bool(paths), reads=paths, group_by=group_by) as store,
    ):
        if paths:
            read = store.ingest(paths, format=format, map=options.pairs(map, "--map"))
            if ingest.report_problems(read) and not read.new_runs:
                raise typer.Exit(2)
        elif not read_only and (store.path.exists() or store._database.inbox.files()):
            store.sync()
        name = listed([Path(each).name or each for each in paths], 2) if paths else store.path.name
        settings = msgspec.structs.replace(store._database.settings, db=str(store.path))

        def ready(address: str) -> None:
            output.say(f"Exploring {name} at {address}{'?token=TOKEN' * bool(token)}  Ctrl-C stops.")
            if not no_browser:
                threading.Thread(target=_open, args=(address, token), daemon=True).start()

        explorer = Explorer.of(settings, name, read_only, is_temporary=bool(paths))
        server.serve(explorer, listener, token, [host, *(allow_host or ())], ready, certificate)


def _open(address: str, token: str | None) -> None:
    """Not on Linux without a desktop, where a text browser would take over the terminal."""
    import sys
    import webbrowser

    from tracekit.ui.filters import url

    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        webbrowser.open(url(address, token=token))
