"""What every tool shares: the read session, the analyses made so far, and the masking of secrets."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from tracekit.api.session import ReadSession
from tracekit.checks import registry
from tracekit.compare.results import Comparison
from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import SHORT_ID, duration
from tracekit.core.progress import no_progress
from tracekit.mcp import analysis
from tracekit.mcp.analysis import Analysis
from tracekit.mcp.masking import Masker
from tracekit.mcp.memo import Memo
from tracekit.store.connection import StoreBusy, column
from tracekit.store.database import Database
from tracekit.store.selection import Selection
from tracekit.store.session import RuleKeepingDatabase

T = TypeVar("T")
_WAIT_SECONDS = 10  # for a writer. After this, the reply says that the store is busy.
_BEHIND = (
    "Newer data is waiting and is not in this reply. A running `tracekit serve` stores it within seconds; "
    "otherwise run `tracekit sync`."
)


class StoreUnavailable(TracekitError):
    """The store is missing, damaged or of another format. The message quotes no run."""


class Reader:
    def __init__(self, settings: Settings) -> None:
        wait = min(settings.lock_wait_seconds, _WAIT_SECONDS)
        self.settings = msgspec.structs.replace(settings, lock_wait_seconds=wait, workers=1, scheduler=None)
        self.session = ReadSession(Database(self.settings), no_progress)
        self.database = self.session._database
        self.masker = Masker(settings)
        self.analyses = Memo[Analysis]()
        self.comparisons = Memo[Comparison]()

    def writer(self) -> Database:
        """For the assistant's labels, and nothing else."""
        return RuleKeepingDatabase(self.database.settings)

    def begin(self) -> Call:
        try:
            return self._begin()
        except StoreBusy:
            raise
        except TracekitError as error:
            raise StoreUnavailable(error.message, error.hint) from error

    def _begin(self) -> Call:
        if not self.database.exists() and self.database.inbox.files():
            raise TracekitError(
                f"the spans recorded for {self.database.path} have not been stored yet.",
                "run `tracekit sync` once.",
            )
        with self.database.held(), self.database.reading() as connection:
            sql = f"SELECT count(DISTINCT left(run_id, {SHORT_ID})) = count(*) FROM runs"
            id_length = SHORT_ID if column(connection, sql)[0] else None
            return Call(self, self.masker, id_length, [_BEHIND] * self.session.is_behind())


@dataclass(frozen=True)
class Call:
    """One call of a tool. `warnings` collects what the reply should say about the state of the store."""

    reader: Reader
    masker: Masker
    id_length: int | None  # None where the starts of run ids are not unique
    warnings: list[str] = field(default_factory=list)

    def place(self, run_id: str, step: int | None = None) -> str:
        return f"run {run_id[: self.id_length]}" + (f" step {step}" if step else "")

    def read_run(self, run_id: str, step: int | None = None) -> str:
        """The call that shows this place."""
        return f'read_run(run="{run_id[: self.id_length]}"' + (f", step={step})" if step else ")")

    def selection(self, agent: str, since: str, until: str, where: Sequence[str]) -> Selection:
        return Selection(self._agent(agent) or None, since or None, until or None, conditions=tuple(where))

    def analysis(self, selection: Selection, check: str = "") -> Analysis:
        """A `check` that is switched off gets an analysis of its own."""
        database, settings = self.reader.database, self.reader.settings
        is_off = check and registry.chosen([check], settings)[0] not in registry.chosen((), settings)
        ids = [check] if is_off else []
        return self.kept(
            self.reader.analyses,
            (repr(selection), *ids),
            selection,
            lambda: analysis.analyse(database, selection, ids, self.masker.quoting()),
        )

    def analysis_with(self, reason: str, selection: Selection) -> Analysis:
        """The reason may have been found in the selected runs, or in a wider selection."""
        period = Selection(since=selection.since, until=selection.until)
        scopes = [selection, dataclasses.replace(period, agent=selection.agent), period, Selection()]
        ready = self.reader.analyses.ready()
        known = [s for s in scopes if (found := ready.get((repr(s),))) and found.has_reason(reason)]
        for scope in known[:1] + scopes:
            if (found := self.analysis(scope)).has_reason(reason):
                return found
        raise TracekitError(
            f"there is no reason {reason!r}.", "why gives the ids. Use the same filters with both tools."
        )

    def kept(self, memo: Memo[T], key: Hashable, selection: Selection, work: Callable[[], T]) -> T:
        result, age = memo.get(key, analysis.version(self.reader.database, selection), work)
        if age is not None:
            self.warnings.append(
                f"The store has changed since this analysis began, {duration(age * 1000)} ago. It is slow, so it "
                "is reused for a while; refresh=true on diagnose, why or compare redoes it now."
            )
        return result

    def _agent(self, name: str) -> str:
        """The assistant knows an agent only by its name as shown, which may be masked or cut."""
        if not name:
            return name
        with self.reader.database.reading() as connection:
            known: list[str] = column(
                connection, "SELECT agent FROM runs UNION SELECT agent FROM invocations"
            )
        alike = [] if name in known else [each for each in known if self.masker.name(each) == name]
        return alike[0] if len(alike) == 1 else name
