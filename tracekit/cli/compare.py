"""tracekit compare"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracekit.cli import ingest, options, output
from tracekit.core.errors import TracekitError

if TYPE_CHECKING:
    from tracekit.compare.results import Comparison


def command(
    baseline: Annotated[
        str,
        typer.Argument(metavar="BASELINE", help="The variant to compare against: its name, or a log file."),
    ],
    variants: Annotated[
        list[str], typer.Argument(metavar="VARIANT", help="The variants to test: names, or log files.")
    ],
    by: Annotated[
        str, typer.Option(metavar="KEY", help="The column or tag that holds the variants' names.")
    ] = "variant",
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Compare on success or score. [default: success, if recorded]"),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="GAP",
            help="The largest difference that counts as equal. [default: 0.05, or 5% of the scores' range]",
        ),
    ] = None,
    role: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Name the part that the variant removes, to be told whether to keep it."
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="GATE",
            help="Exit 1 if a variant trips this gate; repeat it for several. worse. inconclusive: worse or unclear. "
            "new-errors: it has a kind of error-level finding that the baseline does not. broken-tasks: it always fails a task "
            "that always passed. findings, turns, tokens, cost, cost_per_success or latency: that measure is "
            "higher, or with a tolerance such as cost=10%, higher by more than that.",
        ),
    ] = None,
    min_runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Exit 2 if either side has fewer runs than this to compare."),
    ] = None,
    out: options.Out = None,
    markdown: options.Markdown = False,
    format: options.Format = None,
    map: options.Map = None,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Test whether a changed agent beats its baseline, and at what cost."""
    from tracekit.cli.document_view import print_document
    from tracekit.compare import gates
    from tracekit.report import comparison, files
    from tracekit.report import markdown as markdown_page

    for file in out or ():
        files.kind(file)
    asked = gates.parse(fail_on or ())
    given, named = [baseline, *variants], None
    is_shared = markdown or any(files.kind(file) != "json" for file in out or ())
    how: dict[str, Any] = {
        "metric": metric,
        "margin": margin,
        "role": role,
        **options.filters(agent, since, until, where),
    }
    if not db and by == "variant" and _are_files(given):
        named = dict(zip(_names(given, is_shared), given, strict=True))
        result = _compare_files(named, config, format, options.pairs(map, "--map"), how)
    else:
        with options.store(db, config) as store:
            result = store.compare(*given, by=by, **how)
    result = gates.apply(result, asked, min_runs)
    page = comparison.page(result, named and dict(zip(named, _without_folders(given), strict=True)))
    for file in out or ():
        files.write(file, lambda: page, result.to_dict)
    if json:
        output.as_json(result.to_dict())
    elif markdown:
        output.say(markdown_page.render(page))
    else:
        print_document(comparison.page(result, named))
    raise typer.Exit(_report_gates(result))


def _report_gates(result: Comparison) -> int:
    """Say on stderr which gates did not pass, and return the exit status."""
    from tracekit.compare.gates import sentence

    status = 0
    for code, kind, label in ((1, "tripped", "failed"), (2, "not checked", "error")):
        for gate in (each for pair in result.comparisons for each in pair.gates if each.status == kind):
            status = code
            output.say(f"{label}: {sentence(gate)}", colour="red", err=True)
            for line in gate.evidence:
                output.say(f"  {line}", err=True)
            if gate.hint:
                output.say(f"hint: {gate.hint}", err=True)
    return status


def _compare_files(
    files: dict[str, str], config_file: str | None, format: str | None, map: Any, how: dict[str, Any]
) -> Comparison:
    """Each file gets a store of its own, or runs with the same id in two files would become one."""
    from tracekit import api
    from tracekit.core import config_loading

    settings = config_loading.load(config_file)
    with output.progress_bar() as progress, contextlib.ExitStack() as stack:
        stores = {name: stack.enter_context(api.scratch(settings, progress)) for name in files}
        reads = [
            stores[name].ingest(file, format=format, map=map, set={"variant": name})
            for name, file in files.items()
        ]
        if [read for read in reads if ingest.report_problems(read)]:
            raise typer.Exit(2)
        return api.compare_stores(stores, **how)


def _are_files(given: list[str]) -> bool:
    """Folders count only when written as paths, since a variant may well be named after one."""
    are = [Path(each).is_file() or (os.sep in each and Path(each).is_dir()) for each in given]
    if any(are) and not all(are):
        raise TracekitError(
            f"{given[are.index(False)]}: no such file.", "give only files, or only names together with --db."
        )
    if all(are) and len(set(given)) < len(given):
        raise TracekitError("the same file is given twice.", "give a baseline and at least one other file.")
    return all(are)


def _names(files: list[str], is_shared: bool) -> list[str]:
    short = []
    for file in files:
        name = Path(file)
        while name.suffix[1:].isalpha():
            name = name.with_suffix("")
        short.append(name.name)
    if len(set(short)) == len(short):
        return short
    return _without_folders(files) if is_shared else files


def _without_folders(files: list[str]) -> list[str]:
    """A page gets passed on, so it has only as much of each path as tells the files apart."""
    paths = [Path(file).parts for file in files]
    for length in range(1, max(map(len, paths))):
        if len({parts[-length:] for parts in paths}) == len(paths):
            return [str(Path(*parts[-length:])) for parts in paths]
    return files
