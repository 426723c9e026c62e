"""Checks on delegated work: what it returned, what it wrote, and whether it was verified."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

import polars as pl

from tracekit.checks import file_access
from tracekit.checks.facts import CONTENT, TEAM, TOOLS, Facts, runs_with
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import NotEvaluated, Outcome
from tracekit.checks.run_tree import Invocation, Row, RunView, end_of, readable, turns_of
from tracekit.claims import suite_results
from tracekit.core.config import Settings
from tracekit.core.formatting import clip, listed
from tracekit.core.jsontext import parsed
from tracekit.derive.tool_calls import MAX_STEP_TEXT

_ASSENT = r"(?:sure|certainly|of course|understood|got it|on it|will do)\b"
_FILLER = r"(?:ok(?:ay)?|great|alright|now|next|first)\b"
_ANNOUNCEMENT = (
    r"(?:(?:i'?ll|i will|i am going to|i'm going to|let me|let's) (?:now |first |quickly )?"
    r"(?:analy[sz]e|begin|check|create|dig|do|draft|examine|explore|fetch|find|fix|gather|get|help|implement"
    r"|investigate|look|open|prepare|read|research|review|run|search|see|start|take|try|update|verify|work|write)"
    r"|(?:i'm |i am )?(?:working on (?:it|that|this|your)|starting (?:now|work|on it)))\b"
    r"(?:[^.!?:\n]|\.(?=\w))*(?:[.!:]|$)"
    r"|here(?:'s| is| are)\b[^.!?:\n]*:"
)
_PREAMBLE = re.compile(rf"(?:(?:{_ASSENT}|{_FILLER}|{_ANNOUNCEMENT})[\s,.!…]*)+", re.IGNORECASE)
# Alone, "OK" or "Next" may be the whole answer.
_ONLY_FILLERS = re.compile(rf"(?:{_FILLER}[\s,.!…]*)+", re.IGNORECASE)
_NOTHING = ("", "None", "null")
_ONLY_NAMES = re.compile(r"\s*(?:echo|cat|ls|grep|rg|which|git)\s|.*\b(?:install|add)\b")
_SHELL_CHANGES = frozenset(("write", "delete", "move", "copy", "merge"))
_LEAVES_WORK_AS_IT_IS = frozenset(("run", "test", "build", "send", "commit", "push", "post", "print"))
_CODE_FILE = re.compile(r"\.(?:py|js|jsx|ts|tsx|go|rs|java|kt|rb|php|c|cc|cpp|h|cs|swift|scala|sh|sql)$")


def is_preamble(text: str) -> bool:
    """Whether a text only announces work."""
    bare = text.strip().replace("’", "'")
    return len(bare) < 300 and not _ONLY_FILLERS.fullmatch(bare) and _PREAMBLE.fullmatch(bare) is not None


def _under_contract(data: Runs) -> list[RunView]:
    declared = [name for name, agent in data.settings.agents.items() if agent.contract]
    return data.view(
        data.invocations.filter(pl.col("contract").is_not_null() | pl.col("agent").is_in(declared))
    )


@check("empty-deliverable", severity="error", mast="3.1", facts=Facts(needs=(TEAM,), reads=("contracts",)))
def empty_deliverable(data: Runs) -> Iterator[Outcome]:
    """An agent finished without a usable result.

    A sub-agent completed, changed nothing, and answered with nothing or only an announcement of work. Or
    an agent's answer does not have the form that its contract's `result` declares.

    Why it matters: the caller sees a success and builds on a result that does not exist.
    False alarms: a worker that delivers through a channel that is not recorded.
    What to do: Check the answer in code before using it, and retry or fail if it is empty or malformed.
    """
    for run in dict.fromkeys((*data.teams, *_under_contract(data))):
        for work in run.works.values():
            form = work.contract.result if work.contract else None
            is_worker = work.row["via"] == "delegation" or form
            if (
                not is_worker
                or work.row["exit_reason"] != "completed"
                or not work.turns
                or work.steps[-1]["kind"] != "model"
            ):
                continue
            texts = (work.turns[-1]["text"], work.call["result"] if work.call else None)
            answer = (
                texts[0] if texts[0] and texts[0].strip() else texts[1] if texts[1] is not None else texts[0]
            )
            if answer is None or readable(answer) is None:
                yield NotEvaluated(
                    "sub-agents' answers are not recorded",
                    "turn on content capture",
                    run_id=run.row["run_id"],
                )
                continue
            has_changed = any(not c["reads"] and not c["failed"] for w in work.family() for c in w.own_calls)
            if form:
                if any(_has_form(text, form) for text in texts if text is not None):
                    continue
                fault = "an answer that does not match its contract's `result`"
            elif not has_changed and (answer.strip() in _NOTHING or is_preamble(answer)):
                fault = "an empty answer" if answer.strip() in _NOTHING else "only an announcement of work"
            else:
                continue
            quote = clip(answer, 120)
            yield work.finding(
                f"{work.agent} reported success but returned {fault}" + (f': "{quote}".' if quote else "."),
                evidence={"quote": quote},
                wasted_turns=turns_of(work.family()),
            )


def _has_form(answer: str, form: str | list[str]) -> bool:
    if len(answer) > MAX_STEP_TEXT:  # Its middle was cut out, so it no longer parses.
        return True
    value = parsed(re.sub(r"^\s*```\w*\n|\n```\s*$", "", answer))
    if isinstance(form, list):
        return isinstance(value, dict) and all(value.get(key) not in (None, "") for key in form)
    return isinstance(value, dict | list) if form == "json" else re.search(form, answer[:20_000]) is not None


def _has_scope(settings: Settings) -> pl.Expr:
    declared = [name for name, a in settings.agents.items() if a.contract and a.contract.scope is not None]
    return pl.col("contract").str.contains(r'"scope":\s*\[') | pl.col("agent").is_in(declared)


@check(
    "out-of-scope-write",
    severity="error",
    mast="1.2",
    facts=Facts(needs=(runs_with(_has_scope),), reads=("contracts",)),
)
def out_of_scope_write(data: Runs) -> Iterator[Outcome]:
    """An agent wrote to files that its contract does not allow.

    A contract's `scope` lists globs or folders, and binds the agent's sub-agents too. Paths are taken
    from arguments such as `path`, from patches, and from plain shell commands.

    Why it matters: nobody expects the change, so nobody reviews it.
    False alarms: a relative scope against absolute paths is matched at any folder, but not the other way round.
    What to do: Make the tool that writes files reject paths outside the contract's `scope`.
    """
    for run in _under_contract(data):
        for work in run.works.values():
            scopes = [w.contract.scope for w in work.lineage() if w.contract and w.contract.scope is not None]
            if scopes and any(not c["reads"] and readable(c["arguments"]) is None for c in work.own_calls):
                yield NotEvaluated(
                    "tool arguments are not readable", "keep or redact content", run_id=run.row["run_id"]
                )
                continue
            writes = [(call, path) for call in work.own_calls if scopes for path in file_access.written(call)]
            if outside := [
                (call, path) for call, path in writes if not all(_within(path, scope) for scope in scopes)
            ]:
                paths = list(dict.fromkeys(clip(path, 80) for _, path in outside))
                message = f'{work.agent} wrote outside its scope: "{listed(paths)}".'
                yield work.finding(
                    message, [call for call, _ in outside], evidence={"paths": paths, "scope": scopes[0]}
                )


def _within(path: str, scope: list[str]) -> bool:
    for base in map(posixpath.normpath, scope):
        if path.startswith("../") and not base.startswith("../"):
            continue
        for pattern in ("*",) if base == "." else (base, f"{base}/*", base.replace("**/", "")):
            if fnmatchcase(path, pattern) or (path[0] == "/" and fnmatchcase(path, f"*/{pattern}")):
                return True
    return False


@check("write-conflict")
def write_conflict(data: Runs) -> Iterator[Outcome]:
    """Sub-agents used the same file at the same time.

    Two of them wrote it, or one read it between another's writes to it.

    Why it matters: one write is lost, or a reader works from half a result, and it differs from run to run.
    False alarms: an append-only log, or a tool that locks the file.
    What to do: Give each sub-agent its own files, and merge in one place afterwards.
    """
    for run in data.teams:
        workers = [work for work in run.works.values() if work.parent and work.started and work.ended]
        writes: dict[str, dict[Invocation, list[Row]]] = {}
        for work in workers if len(workers) > 1 else ():
            for call in work.own_calls:
                for path in file_access.written(call):
                    writes.setdefault(path, {}).setdefault(work, []).append(call)
        clashing = set()
        for path, writers in writes.items():
            if pair := _overlapping(run, list(writers)):
                clashing.add(path)
                who = (
                    " and ".join(w.agent for w in pair)
                    if pair[0].agent != pair[1].agent
                    else f"Two copies of {pair[0].agent}"
                )
                message = f'{who} both wrote "{clip(path, 80)}" while running at the same time.'
                yield pair[1].finding(
                    message, writers[pair[1]], evidence={"path": path, "agents": [w.agent for w in pair]}
                )
        for reader in workers if writes else ():
            for call, path in (
                (c, p)
                for c in reader.own_calls
                for p in file_access.read(c)
                if p in writes and p not in clashing
            ):
                for writer, calls in itertools.islice(writes[path].items(), 20):
                    times = (calls[0]["started_at"], call["started_at"], end_of(calls[-1]))
                    if all(times) and times[0] < times[1] < times[2] and not _related(run, reader, writer):
                        clashing.add(path)
                        message = f'{reader.agent} read "{clip(path, 80)}" while {writer.agent} was still writing it.'
                        yield reader.finding(
                            message, [call], evidence={"path": path, "agents": [writer.agent, reader.agent]}
                        )
                        break


def _related(run: RunView, a: Invocation, b: Invocation) -> bool:
    """Whether one started the other, by delegations or handoffs. Its span may then cover the other's."""
    first, last = sorted(work.row["invocation"] for work in (a, b))
    while last and last > first:
        last = run.works[last].row["parent"]
    return bool(last == first)


def _overlapping(run: RunView, works: list[Invocation]) -> tuple[Invocation, Invocation] | None:
    running: list[Invocation] = []
    for work in sorted(works, key=lambda each: each.row["started_at"]):
        running = [
            other for other in running if (other.ended or work.row["started_at"]) > work.row["started_at"]
        ]
        if other := next((other for other in running if not _related(run, other, work)), None):
            return other, work
        running.append(work)
    return None


@check("unverified-result", mast="3.2", facts=Facts(needs=(TOOLS, CONTENT), reads=("contracts",)))
def unverified_result(data: Runs) -> Iterator[Outcome]:
    """Work was finished without being tested or checked.

    A contract's `proof`, a tool or a command, did not succeed after the agent's last change. With no
    contract it is `info`: a sub-agent's files or the run's code were changed, and nothing was read or
    run afterwards.

    Why it matters: the run reports a result that nobody has seen.
    False alarms: verification outside the run, such as CI or a person's review.
    What to do: Name a test command as the contract's `proof`, and run it after the last change.
    """
    bound = _under_contract(data)
    for run in bound:
        for work in run.works.values():
            if work.contract and work.contract.proof and work.row["exit_reason"] == "completed":
                yield from _unproved(run, work, work.contract.proof)
    names_file = pl.col("arguments").str.contains(r'(?i)(?:path|file|name)":|File: | > ?\S+\.\w')
    completed = data.runs.filter(exit_reason="completed")["run_id"].implode()
    changes = data.calls.filter(~pl.col("reads"), ~pl.col("failed"), pl.col("run_id").is_in(completed))
    for run in data.view(changes.filter(names_file)):
        if any(w.contract and w.contract.proof for w in run.works.values()):
            continue
        for call in (call for call in reversed(run.calls) if call["status"] != "requested"):
            paths = [p for p in file_access.written(call) if _CODE_FILE.search(p) or run.work_of(call).parent]
            effect = file_access.effect_of(call)
            may_check = effect.actions & {"run", "test"} or (effect.actions & {"build", "do"} and not paths)
            if may_check or not effect.actions:
                break
            if paths and "delete" not in effect.actions and not effect.is_scratch:
                message = f'"{clip(paths[0], 80)}" was changed, and nothing was read or run afterwards.'
                yield run.work_of(call).finding(message, [call], severity="info", evidence={"path": paths[0]})
                break


def _is_change(call: Row) -> bool:
    effect = file_access.effect_of(call)
    if call["status"] != "succeeded" or effect.tool.words & {"plan", "todo", "todos"}:
        return False
    return bool(effect.actions & _SHELL_CHANGES if effect.command else effect.actions - _LEAVES_WORK_AS_IT_IS)


def _has_passed(call: Row) -> bool:
    effect = file_access.effect_of(call)
    return effect.ok and not (
        "test" in effect.actions and suite_results.reports_failures(call["result"] or "")
    )


def _unproved(run: RunView, work: Invocation, proof: str) -> Iterator[Outcome]:
    named = re.compile(rf"(?<![\w.-]){re.escape(proof)}(?![\w.-])")

    def is_proof(call: Row) -> bool:
        command = file_access.effect_of(call).command or ""
        return fnmatchcase(call["name"] or "", proof) or any(
            # What comes before it in the same command may show that it is only mentioned.
            not _ONLY_NAMES.match(re.split(r"[;&|\n]", command[: found.start()])[-1])
            for found in itertools.islice(named.finditer(command), 20)
        )

    own = [call for each in work.family() for call in each.own_calls]
    changes = [call["step"] for call in own if _is_change(call) and not is_proof(call)]
    since = max(changes, default=work.steps[0]["step"] if work.steps else 0)
    last = next((call for call in reversed(run.calls) if call["step"] >= since and is_proof(call)), None)
    if last is None and any(
        file_access.effect_of(c).tool.is_shell and readable(c["arguments"]) is None for c in run.calls
    ):
        yield NotEvaluated(
            "tool arguments are not readable", "keep or redact content", run_id=run.row["run_id"]
        )
    elif last is None or not _has_passed(last):
        how = "failed" if last else "was not run after its last change" if changes else "was never run"
        yield work.finding(
            f"{work.agent} completed, but its proof ({clip(proof, 60)}) {how}.", [last] if last else ()
        )
