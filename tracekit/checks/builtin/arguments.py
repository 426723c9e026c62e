"""Arguments that the model made up, miscopied or left unfilled."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tracekit.checks import sources
from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.references import MAY_REFER, Reference, references
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, NotEvaluated, Outcome, Severity
from tracekit.checks.run_tree import Row
from tracekit.checks.sources import Prompts, StepText, answer_of
from tracekit.checks.writes import action_of, at_calls, quoted, writes_of
from tracekit.claims.calls import leaves
from tracekit.core.jsontext import parsed
from tracekit.lexicon.names import split_name
from tracekit.lexicon.tools import describe
from tracekit.spans import result_phrases as phrases

_MOST_VALUES = 20  # doubtful ones in a run. Each costs a search of all its text.
_RECOVERY_STEPS = 100
_NAMES_THINGS = frozenset(("create", "add", "write", "copy", "move", "upload", "do"))
_REJECTS = re.compile(
    r"invalid|not (?:a )?valid|unknown|unrecogni|\bno (?:\w+ ){1,3}(?:with|for|found|match)|\b404\b"
)
_STOCK_DOMAIN = re.compile(
    r"(?:.+\.)?(?:example|(?:your|my)?(?:company|domain))\.\w+|.+\.(?:example|test|invalid)"
)
_MAKE_IT_UP = re.compile(
    r"\b(?:dummy|fake|random|fictional|(?:make|made)[ -](?:\w+ )?up|(?:test|sample) (?:user|account|data|address))"
)
_BLANK = (
    r"\[(?:[Yy]our|[Ii]nsert|[Ee]nter|[Rr]ecipient|[Cc]ustomer|[Cc]ompany)(?:'s)? [A-Za-z' ]{2,30}\]"
    r"|\[(?:Name|Date|Time|Amount|Recipient)\]"
)
_EXAMPLE = re.compile(r"""(?:such as|e\.g\.|for example|\bexamples?|\blike)[\s,:\\'"`\[(]{1,8}[^\s'"`]+""")
_PROBLEMS = {
    "invented": "appears nowhere earlier in the run",
    "miscopied": "appears nowhere earlier in the run, though {} does",
    "example": "is only the example in a tool's definition",
    "placeholder": "is a placeholder, not a real value",
}
_ADVICE = {
    "miscopied": "Have the tool reject unknown values and name the closest ones, or let the model choose from short labels.",
}


@dataclass
class _Unseen:
    """A value that no earlier step holds, and the calls that used it."""

    run: StepText
    reference: Reference
    calls: list[Row]


@check(
    "invented-argument",
    mast="2.2",
    facts=Facts(trend=Trend("runs with a made-up id or address"), needs=(TOOLS, CONTENT)),
)
def invented_argument(data: Runs) -> Iterator[Outcome]:
    """A call used an id, address or path that the agent made up or miscopied.

    The value is a placeholder such as "<id>", or is in no earlier message, tool result, system prompt, tool
    definition or run of the conversation. It is reported when the tool rejected it or found nothing, or a
    write went through with it. Values that the agent may choose, such as a new record's id, a date or a
    search term, are left alone. It is `info` when the agent went on to use a real value, and when the
    source may lie in a part of the record that is cut or missing.

    Why it matters: a message goes to the wrong person, or an empty result is taken for an answer.
    False alarms: a value that the model read in an image, or in a prompt that was not recorded.
    What to do: Give the agent a tool to look the value up, and tell it to look up or ask, never to guess.
    """
    by_code = data.invocations.filter(model_chose=False)
    shells = [name for name in data.calls["name"].unique() if describe(name or "").is_shell]
    calls = (
        data.calls.join(by_code, on=["run_id", "invocation"], how="anti")
        .filter(pl.col("turn").is_not_null(), pl.col("status") != "requested", ~pl.col("name").is_in(shells))
        .filter(pl.col("arguments").str.contains(MAY_REFER))
    )
    used: dict[tuple[str, int], list[Reference]] = {}
    sought: dict[str, dict[Reference, int]] = {}  # In each run, the step that first needs a source for it
    for run_id, step, arguments, status in calls.select("run_id", "step", "arguments", "status").iter_rows():
        used[run_id, step] = list(references(arguments))
        for reference in used[run_id, step]:
            if not _is_fine_path(reference, status):
                sought.setdefault(run_id, {}).setdefault(reference, step)
    doubtful = [
        run_id
        for run_id, given in sources.given_text(data, sought)
        if not all(
            given.has(_sought(each), step) and not each.is_placeholder
            for each, step in sought[run_id].items()
        )
    ]
    searched = sources.steps_by_run(data, calls.filter(pl.col("run_id").is_in(doubtful)))
    unseen = [each for steps in searched for each in _unseen(steps, used)]
    broken = set(data.runs.filter("spans_missing")["run_id"])
    unclear = {
        each.calls[0]["run_id"]
        for each in unseen
        if each.calls[0]["run_id"] in broken or not each.run.is_readable(each.calls[0])
    }
    for run_id in sorted(unclear):
        yield NotEvaluated(
            "some of what the model read is not recorded", "record requests and tool results", run_id=run_id
        )
    unseen = [each for each in unseen if each.calls[0]["run_id"] not in unclear and _may_matter(data, each)]
    prompts = sources.prompts_of(data, (each.run for each in unseen))
    for each in unseen:
        if (known := prompts.get(each.calls[0]["run_id"])) and (finding := _judged(data, each, known)):
            yield finding


def _is_fine_path(reference: Reference, status: str) -> bool:
    return reference.kind == "path" and status != "failed"


def _unseen(steps: list[Row], used: dict[tuple[str, int], list[Reference]]) -> list[_Unseen]:
    run, seen, found = StepText(steps), set[str](), dict[str, _Unseen]()
    for call in steps:
        for reference in used.get((call["run_id"], call["step"]), ()):
            value = reference.value.lower()
            if value in found:
                if found[value].calls[-1] is not call:
                    found[value].calls.append(call)
            elif value not in seen and len(found) < _MOST_VALUES:
                seen.add(value)
                if not (_is_fine_path(reference, call["status"]) or _is_known(run, call, reference)):
                    found[value] = _Unseen(run, reference, [call])
    return list(found.values())


def _is_known(run: StepText, call: Row, reference: Reference) -> bool:
    if reference.is_placeholder:
        return reference.value in run.asked(call) or _is_offered(run.before(call).lower(), reference)
    return run.holds(call, _sought(reference))


def _is_offered(text: str, placeholder: Reference) -> bool:
    """Whether the text has it as a value, as a list of choices may have "unknown". A field's name is none."""
    value = placeholder.value.lower()
    return value != placeholder.key.lower() and bool(
        re.search(rf"""["'`]{re.escape(value)}["'`](?!\s?:)""", text)
    )


def _sought(reference: Reference) -> str:
    """A path is rightly put together from a folder and a name that were seen apart."""
    return reference.value.rstrip("/").rpartition("/")[2] if reference.kind == "path" else reference.value


def _may_matter(data: Runs, unseen: _Unseen) -> bool:
    """A lookup that returned something is reported only if it was for the wrong record. That needs no prompts."""
    answered = _answered(unseen)
    if not answered or any(action_of(data.settings, call["name"]) for call in answered):
        return True
    near = sources.near_match(unseen.run.before(unseen.calls[0]), _sought(unseen.reference))
    return near is not None and _is_wrong_record(unseen, near)


def _answered(unseen: _Unseen) -> list[Row]:
    return [call for call in unseen.calls if call["status"] == "succeeded" and not call["empty"]]


def _problem(unseen: _Unseen, prompts: Prompts) -> str | None:
    """What is wrong with the value. None if the prompts hold it, or the model did not write it."""
    reference, sought = unseen.reference, _sought(unseen.reference)
    if not sources.mentions(prompts.written, reference.value):
        return None
    if _MAKE_IT_UP.search(unseen.run.asked(unseen.calls[0]).lower()):
        return None
    given = f"{prompts.given}\n{_without_examples(prompts.tools)}"
    if reference.is_placeholder:
        return None if _is_offered(given, reference) else "placeholder"
    if sources.mentions(given, sought):
        return None
    return "example" if sources.mentions(prompts.tools, sought) else "invented"


@functools.lru_cache(maxsize=16)  # An agent has the same tools in run after run.
def _without_examples(definitions: str) -> str:
    return _EXAMPLE.sub("", definitions)


def _judged(data: Runs, unseen: _Unseen, prompts: Prompts) -> Finding | None:
    if (problem := _problem(unseen, prompts)) is None:
        return None
    first, value = unseen.calls[0], unseen.reference.value
    near = (
        sources.near_match(unseen.run.before(first), _sought(unseen.reference))
        if problem == "invented"
        else None
    )
    answered = _answered(unseen)
    call = next(iter(answered), first)
    done = next((each for each in answered if action_of(data.settings, each["name"])), None)
    severity: Severity | None
    if answered and problem == "example":  # An example may be a real value.
        return None
    if done and (done is call or unseen.reference.kind == "address"):
        call, ending = done, "The call went through."
        severity = _of_write(data, unseen, prompts, near, call)
    elif answered:
        ending = "The call returned a result, and the right value was never used."
        severity = "warning" if near and _is_wrong_record(unseen, near) else None
    else:
        ending = "It found nothing." if first["empty"] else f"It failed with {quoted(answer_of(first))}."
        severity = _of_miss(unseen, prompts, near)
        if severity and _has_recovered(unseen):
            severity, ending = "info", f"{ending} The agent then corrected itself."
    if severity is None:
        return None
    problem = "miscopied" if near else problem
    what = _PROBLEMS[problem].format(quoted(near or ""))
    return at_calls(
        f"{call['name']} was called with {quoted(value)}, which {what}. {ending}",
        unseen.calls,
        severity=severity,
        evidence={"tool": call["name"], "problem": problem, "quote": value, "near_match": near},
        advice=_ADVICE.get(problem, ""),
        cause_id=f"invented:{first['run_id']}",
    )


def _of_write(data: Runs, unseen: _Unseen, prompts: Prompts, near: str | None, call: Row) -> Severity | None:
    """A write that went through proves nothing of an address. An id that it accepted is real, or new."""
    reference, is_cut = unseen.reference, unseen.run.is_cut(call)
    if reference.is_placeholder:
        return "info" if reference.value.lower() in ("unknown", "n/a", "tbd") else "warning"
    if reference.kind == "address":
        if _follows_pattern(unseen, prompts):
            return None
        is_sure = not is_cut and (near or prompts.has_instructions or _is_made_from_name(unseen))
        return "warning" if is_sure or _has_stock_domain(unseen, prompts) else "info"
    is_short = len(reference.value) < 4 or not any(map(str.isdigit, reference.value))
    if (
        is_cut
        or is_short
        or reference.may_be_chosen
        or action_of(data.settings, call["name"]) & _NAMES_THINGS
    ):
        return None
    return "warning" if near or prompts.has_instructions else "info"


def _of_miss(unseen: _Unseen, prompts: Prompts, near: str | None) -> Severity | None:
    """For a value that only ever failed or found nothing."""
    reference, first = unseen.reference, unseen.calls[0]
    answer = answer_of(first)[:500].lower().replace("_", " ")
    is_rejected = bool(phrases.NOT_FOUND.search(answer) or _REJECTS.search(answer))
    if reference.is_placeholder:
        return "warning"
    if not (is_rejected or first["empty"]) or (
        _blames_another(first, reference) and not _has_stock_domain(unseen, prompts)
    ):
        return None
    if reference.kind == "path":  # Looking for a file that may be there is ordinary work.
        went_on = any(
            s["kind"] == "tool" and s["status"] == "succeeded" for s in unseen.run.steps[first["step"] :]
        )
        return "warning" if near else None if went_on else "info"
    if reference.kind == "address" and _follows_pattern(unseen, prompts):
        return None
    if near or is_rejected or _has_stock_domain(unseen, prompts):
        return "warning"
    if len(reference.value) < 4 or unseen.run.is_cut(first):
        return None
    return "warning" if prompts.has_instructions or _is_made_from_name(unseen) else "info"


def _blames_another(call: Row, reference: Reference) -> bool:
    """Whether the error is about another of the call's values, as "no such task" is not about its assignee."""
    answer = answer_of(call)[:500]
    words = set(split_name(answer)) - {"id"}
    blamed = {
        each.value
        for each in references(call["arguments"])
        if each.value in answer or words & set(split_name(each.key))
    }
    return bool(blamed) and reference.value not in blamed


def _is_wrong_record(unseen: _Unseen, near: str) -> bool:
    """The user named one record, and the agent only ever read its neighbour."""
    run, first = unseen.run, unseen.calls[0]
    is_used = any(near.lower() in (step["arguments"] or "").lower() for step in run.steps)
    return len(near) > 4 and near in run.asked(first) and not is_used and not run.is_cut(first)


def _has_recovered(unseen: _Unseen) -> bool:
    """Whether a later call did the same job with a value that the agent had been given."""
    run, last, wrong = unseen.run, unseen.calls[-1], unseen.reference
    for call in run.steps[last["step"] : last["step"] + _RECOVERY_STEPS]:
        if call["kind"] != "tool" or call["status"] != "succeeded":
            continue
        for other in references(call["arguments"]):
            is_same_job = other.key == wrong.key or other.kind == wrong.kind != "id"
            if is_same_job and not other.is_placeholder and run.holds(call, _sought(other)):
                return True
        if call["name"] == last["name"] and not call["empty"]:
            return True
    return False


def _has_stock_domain(unseen: _Unseen, prompts: Prompts) -> bool:
    """As example.com is, unless the run's real addresses are there too."""
    _, at, domain = unseen.reference.value.lower().partition("@")
    if not _STOCK_DOMAIN.fullmatch(domain):
        return False
    earlier = unseen.run.steps[: unseen.calls[0]["step"] - 1]
    found = (
        s["result"] or ""
        for s in earlier
        if s["status"] == "succeeded" and domain not in (s["arguments"] or "")
    )
    return not any(
        at + domain in text.lower() for text in (prompts.given, unseen.run.asked(unseen.calls[0]), *found)
    )


def _is_made_from_name(unseen: _Unseen) -> bool:
    """As noor@acme.io is, where the user said only "Noor"."""
    mailbox, at, _ = unseen.reference.value.lower().partition("@")
    names = re.findall(r"(?<=[\w,] )[A-Z][a-z]{2,}", unseen.run.asked(unseen.calls[0]))
    return bool(at) and any(name.lower() in mailbox for name in names)


def _follows_pattern(unseen: _Unseen, prompts: Prompts) -> bool:
    """Whether the agent was told how addresses are formed, as in "first.last@acme.io", or their domain."""
    domain = re.escape(unseen.reference.value.lower().partition("@")[2])
    told = f"{prompts.given}\n{unseen.run.asked(unseen.calls[0]).lower()}"
    return bool(re.search(rf"(?:(?:first|last|name|\W)@|(?:domain|\bat)(?: is|:)? ){domain}", told))


@check(
    "unfilled-template",
    mast="3.2",
    facts=Facts(trend=Trend("runs that sent an unfilled template"), needs=(TOOLS, CONTENT)),
)
def unfilled_template(data: Runs) -> Iterator[Outcome]:
    """A message was sent with a blank still in it, such as "[Your Name]".

    Drafts are left alone, and so is a blank that the user or a tool supplied.

    Why it matters: the recipient sees the blank.
    False alarms: a tool that fills in such blanks itself.
    What to do: Put the sender's name and the other details in the prompt, and have the tool refuse text with blanks.
    """
    sent = writes_of(data).filter(pl.col("arguments").str.contains(_BLANK), status="succeeded")
    places = dict(sent.group_by("run_id").agg(pl.col("step").head(_MOST_VALUES)).iter_rows())
    for steps in sources.steps_by_run(data, sent):
        run = StepText(steps)
        for call in (steps[number - 1] for number in places[steps[0]["run_id"]]):
            is_draft = describe(call["name"]).words & {"draft", "template"}
            if is_draft or not action_of(data.settings, call["name"]) & {"send", "post"}:
                continue
            texts = (value for _, value in leaves(parsed(call["arguments"])) if isinstance(value, str))
            blank = re.search(rf"(?:{_BLANK})(?!\()", "\n".join(texts))  # "[Name](...)" is a link.
            if blank and blank[0] not in run.before(call) and "template" not in run.asked(call).lower():
                yield at_calls(
                    f"{call['name']} sent a message that still says {quoted(blank[0])}.",
                    [call],
                    evidence={"tool": call["name"], "quote": blank[0]},
                )
