"""One look: find what has changed, put it in the outbox, and send the outbox."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import filelock

from tracekit.alerts import history as histories
from tracekit.alerts import messages, new_errors, overlaps, rises, rules, silence
from tracekit.alerts import state as stored
from tracekit.alerts import weekly as weeks
from tracekit.alerts.delivery import Destination
from tracekit.alerts.history import History
from tracekit.alerts.problems import DAY, LONGEST_OPEN, Problem, is_open, when
from tracekit.alerts.result import Alert, Alerted, Delivery
from tracekit.alerts.state import Notice, State
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural
from tracekit.core.progress import Progress
from tracekit.report.screening import Screen
from tracekit.store.database import Database

_ORDER = ("silent", "new-error", "rule", "worse", "reason", "weekly")


def look(
    database: Database,
    to: Sequence[Destination],
    now: datetime,
    progress: Progress,
    *,
    dry_run: bool = False,
    content: bool = False,
    weekly: bool = False,
) -> Alerted:
    with contextlib.nullcontext() if dry_run else _alone(database):
        state, history = stored.load(database, now), histories.load(database, now, progress)
        screen = Screen(database.settings, content=False)
        detect(state, history, screen)
        problems = _apply_rules(database, state, history, screen)
        if weekly and (summary := weeks.look(database, state.problems, now, progress)):
            state.problems[summary.id] = summary
        announce(state, now)
        notes = [*_expire(state, now), *_notes(history)]
        owed = _owed(state, to)
        result = current(database, state, content)
        result.alerts, result.problems, result.notes = (
            _alerts(database, _problems(owed), content),
            problems,
            notes,
        )
        if not dry_run:
            for each in owed:
                each.was_printed |= not to
                each.meant_for = sorted({*each.meant_for, *(one.key for one in to)})
            stored.save(database, state, now)
            result.deliveries = list(_send(database, state, to, content, now))
    result.problems += [
        f"{plural(each.alerts, 'alert')} did not reach {each.destination}: {each.error}. The next look tries again."
        for each in result.deliveries
        if each.error
    ]
    return result


def detect(state: State, history: History, screen: Screen) -> None:
    """Bring the problems of the built-in kinds up to date."""
    kinds = history.analysis.settings.alerts.kinds
    found = [
        *new_errors.look(history, state.problems, not state.has_looked, screen),
        *rises.look(history, state.problems, screen),
        *silence.look(history, state.problems),
    ]
    kept = overlaps.folded((each for each in found if each.kind in kinds), state.problems, history)
    state.problems = {each.id: each for each in kept if each.kind in (*kinds, "rule", "weekly")}
    state.has_looked = True


def _apply_rules(database: Database, state: State, history: History, screen: Screen) -> list[str]:
    """Returns why some could not be applied. That does not keep the other alerts from going out."""
    found = list(rules.look(database, history, state.problems, screen))
    state.problems |= {each.id: each for each in found if isinstance(each, Problem)}
    return [each for each in found if isinstance(each, str)]


def announce(state: State, now: datetime) -> None:
    """Put in the outbox each problem that has begun, or has ended after it was announced."""
    for id, each in list(state.problems.items()):
        if is_open(each) != each.is_announced and not (is_open(each) and state.is_muted(each)):
            if each.status != "known" and not state.is_muted(each):
                state.outbox.append(Notice(each, now))
            state.problems[id] = each.changed(is_announced=is_open(each))
        if each.kind == "weekly":
            state.problems[id] = each.changed(status="known", details="", is_announced=False)


def current(database: Database, state: State, content: bool = False) -> Alerted:
    """The open problems and the mutes."""
    unsolved = sorted(filter(is_open, state.problems.values()), key=_rank)
    return Alerted(alerts=[], open=_alerts(database, unsolved, content), mutes=state.mutes)


@contextlib.contextmanager
def _alone(database: Database) -> Iterator[None]:
    """Two looks at once would both send what is new."""
    database.inbox.create()
    lock = filelock.FileLock(database.inbox.folder / "alert.lock", mode=0o600)
    try:
        lock.acquire(database.settings.lock_wait_seconds)
    except filelock.Timeout:
        message = f"another `tracekit alert` is still looking at {database.path}."
        raise TracekitError(
            message, "it will send what is new. Look less often, or raise lock_wait_seconds."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _owed(state: State, to: Sequence[Destination]) -> list[Notice]:
    receivers: Sequence[Destination | None] = to or (None,)
    return [each for each in state.outbox if any(_is_owed(each, one, state) for one in receivers)]


def _is_pending(notice: Notice, state: State) -> bool:
    """Another look may have other destinations, which are still owed it."""
    if notice.meant_for:
        return not set(notice.meant_for) <= set(notice.sent_to)
    return not state.is_muted(notice.problem)


def _is_owed(notice: Notice, destination: Destination | None, state: State) -> bool:
    """A look without a destination prints. That keeps nothing from a destination, unless the problem is over."""
    if state.is_muted(notice.problem):
        return False
    if destination is None:
        return not notice.was_printed
    problem = state.problems.get(notice.problem.id)
    is_over = not (problem and is_open(problem) and problem.began_at == notice.problem.began_at)
    if notice.was_printed and is_open(notice.problem) and is_over and notice.problem.kind != "weekly":
        return False
    return destination.key not in notice.sent_to


def _send(
    database: Database, state: State, to: Sequence[Destination], content: bool, now: datetime
) -> Iterator[Delivery]:
    for destination in to:
        if owed := _owed(state, [destination]):
            alerts = _alerts(database, _problems(owed), content)
            is_problem = any(each.status == "open" and each.kind != "weekly" for each in alerts)
            error = destination.send(messages.subject(alerts), messages.body(alerts), is_problem)
            if not error:
                for each in owed:
                    each.sent_to = [*each.sent_to, destination.key]
                state.outbox = [each for each in state.outbox if _is_pending(each, state)]
                stored.save(database, state, now)
            yield Delivery(destination.name, len(alerts), error)


def _problems(notices: Iterable[Notice]) -> list[Problem]:
    return [each.problem for each in sorted(notices, key=lambda each: (each.made_at, _rank(each.problem)))]


def _rank(problem: Problem) -> tuple[bool, int, bool, str]:
    return (
        not is_open(problem),
        _ORDER.index(problem.kind),
        "check" not in problem.filters,
        problem.agent or "",
    )


def _alerts(database: Database, problems: Iterable[Problem], content: bool) -> list[Alert]:
    screen = Screen(database.settings, content)
    return [messages.alert(each, database.settings.alerts.explorer_url, screen) for each in problems]


def _expire(state: State, now: datetime) -> Iterator[str]:
    old = [each for each in state.outbox if now - each.made_at > LONGEST_OPEN]
    state.outbox = [each for each in state.outbox if each not in old]
    if lost := sum(not (each.was_printed or each.sent_to or state.is_muted(each.problem)) for each in old):
        yield f"Gave up on {plural(lost, 'alert')} that could not be delivered for two weeks."


def _notes(history: History) -> Iterator[str]:
    if history.now - history.end > DAY:
        yield f"The newest run started on {when(history.end)}, so the recent runs are those before then."
    if undated := history.runs["started_at"].null_count():
        lack = plural(undated, "run has", "runs have")
        yield f"{lack} no timestamp. They count only for new errors, if most of an agent's runs lack one."
    if crashed := history.analysis.diagnosis.crashed:
        yield f"These checks crashed, so their findings may be missing: {', '.join(crashed)}."
