"""Writes that were done twice, failed in silence, or rested on a lookup that gave nothing."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterator

import polars as pl

from tracekit.checks import sources
from tracekit.checks.builtin.phantom import phantom_action
from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import Runs
from tracekit.checks.references import references
from tracekit.checks.registry import check
from tracekit.checks.results import Finding, Outcome
from tracekit.checks.run_tree import Row, readable
from tracekit.checks.sources import StepText, answer_of
from tracekit.checks.writes import action_of, at_calls, is_handoff, quoted, writes_of
from tracekit.checks.written_calls import written_call
from tracekit.claims.calls import leaves
from tracekit.claims.finder import admits_failure
from tracekit.core.jsontext import parsed
from tracekit.lexicon.language import detect, language, words_of
from tracekit.lexicon.names import nouns_of, split_name
from tracekit.lexicon.tools import describe
from tracekit.spans import result_phrases as phrases

_ADDS_UP = frozenset(("send", "post", "pay", "refund", "book", "transfer"))  # Each call has its own effect.
_CREATES = frozenset(("create", "add"))  # These often make sure that something exists.
_UNDOES = frozenset(("cancel", "delete", "refund"))
_TELLS = frozenset(("send", "post"))
_WANTS_MORE = re.compile(
    r"\b(?:again|twice|re-?send|repeat|another|one more|second|duplicate|identical|separate|times|each|every|split"
    r"|(?<!for )(?:two|three|four|five)|[2-5] ?x|[2-5] (?:\w+ )?\w+s"
    r"|nochmal|erneut|zweimal|zwei|otra vez|de nuevo|dos|encore|nouveau|deux|ancora|di nuovo|due volte"
    r"|ponownie|jeszcze|dwa|снова|ещ[её]|дважды|два)\b"
)
_NO_EFFECT = re.compile(r"already|duplicate|idempoten|no changes?|nothing to|unchanged", re.IGNORECASE)
_NEW_ID = re.compile(r"(?<![\w:.-])(?!\d{4}-\d\d)[A-Za-z_#-]*\d[\w-]*(?![\w:]|\.\d)")
_REGRET = re.compile(
    r"sorry|apolog|n['’]t\b|cannot|\bfail|limitation|manually|instead|trouble|try again", re.IGNORECASE
)
_AMOUNTS = frozenset(("amount", "price", "total", "cost", "rate", "balance", "fee"))
_FIGURE = re.compile(r"(?<![\w#-])\d[\d,.]*(?![\w-])|\d(?:k|eur|usd)\b|hundred|thousand|dollar|euro|pound")
_MONEY = re.compile(r"[$€£] ?[1-9][\d,]*\d(?:\.\d+)?")
_MOST_CALLS = 20  # of one run that are looked into. Each costs a pass over its steps.


@check(
    "duplicate-side-effect",
    mast="1.3",
    facts=Facts(trend=Trend("runs that did the same action twice"), role="loop-effect", needs=(TOOLS,)),
)
def duplicate_side_effect(data: Runs) -> Iterator[Outcome]:
    """The same charge, message or booking went through twice.

    Two calls with equal arguments both succeeded, of a tool that sends, posts, pays, refunds, books, or
    creates a new record each time. Updates and deletions are harmless to repeat, and so is a call that has
    an idempotency key or returns the first call's record. A repeat that the user asked for is not reported.
    It is `info` when one of the two was undone, or the user may have wanted both.

    Why it matters: the customer pays twice, or gets two of everything.
    False alarms: a tool that drops duplicates without saying so.
    What to do: Give the tool an idempotency key, and after an error retry only the step that failed.
    """
    done = writes_of(data).filter(pl.col("arguments").str.len_bytes() > 2, status="succeeded")
    repeated = done.filter(pl.struct("run_id", "call").is_duplicated())
    groups = repeated.group_by("run_id", "call", maintain_order=True).agg("step")
    places = dict(groups.group_by("run_id").agg(pl.col("step").head(_MOST_CALLS)).iter_rows())
    for steps in sources.steps_by_run(data, repeated):
        for numbers in places[steps[0]["run_id"]]:
            if finding := _duplicate(data, steps, [steps[number - 1] for number in numbers]):
                yield finding


def _duplicate(data: Runs, steps: list[Row], calls: list[Row]) -> Finding | None:
    first, second = calls[:2]
    name, actions = first["name"], action_of(data.settings, first["name"])
    keys = {word for key, _ in leaves(parsed(first["arguments"])) for word in split_name(key)}
    if (
        not actions & (_ADDS_UP | _CREATES)
        or keys & {"idempotency", "path"}
        or _NO_EFFECT.search(answer_of(second)[:200])
    ):
        return None
    old, new = (
        set(_NEW_ID.findall(answer_of(c)[:2000])) - set(_NEW_ID.findall(c["arguments"]))
        for c in (first, second)
    )
    is_new_record = bool(old - new and new - old)
    is_replay = (
        bool(old)
        and first["result"] == second["result"]
        and bool(re.search(r"(?i)id\b", first["result"] or ""))
    )
    if is_replay or not (actions & _ADDS_UP or is_new_record):
        return None
    requests = [s for s in steps[: second["step"]] if s["kind"] == "user"]
    between = [s for s in requests if s["step"] > first["step"]]
    said = [readable(s["text"]) for s in between or requests[-1:]]
    if any(text and _WANTS_MORE.search(text[:4000].lower()) for text in said):
        return None
    is_undone = not actions & _TELLS and _is_undone(data, steps, first, old | new)
    is_unclear = (
        None in said
        or readable(first["arguments"]) is None
        or any(_may_ask(s["text"] or "", actions) for s in between)
    )
    times = "twice" if len(calls) == 2 else f"{len(calls)} times"
    return at_calls(
        f"{name} succeeded {times} with the same arguments: {quoted(first['arguments'])}."
        + (" The agent also undid something, perhaps one of these." if is_undone else ""),
        calls[1:],
        severity="info" if is_undone or is_unclear else None,
        evidence={"tool": name, "times": len(calls), "first_step": first["step"]},
    )


def _is_undone(data: Runs, steps: list[Row], first: Row, records: set[str]) -> bool:
    """Whether a later call cancelled one of these records, or anything at all where they have no ids."""
    return any(
        step["status"] == "succeeded"
        and step["kind"] == "tool"
        and step["name"] != first["name"]
        and action_of(data.settings, step["name"]) & _UNDOES
        and (not records or any(each in answer_of(first) or each in records for each in _targets(step)))
        for step in steps[first["step"] :]
    )


def _may_ask(text: str, actions: frozenset[str]) -> bool:
    """Whether a user's message may be a request. Thanks, and a question on how it went, are not."""
    english, words = language("en"), words_of(text[:1000])
    if len(words) > 15 or english not in (detect(words) or ()):
        return True
    is_request = any(english.actions.get(w) in actions or w in ("yes", "please", "same") for w in words)
    return is_request or not ("?" in text or {"thanks", "thank"} & set(words))


@check(
    "unreported-failure",
    mast="2.4",
    facts=Facts(
        trend=Trend("runs with a failed write that went unmentioned"),
        needs=(TOOLS, CONTENT),
        reads=("claims", "known_tools"),
    ),
)
def unreported_failure(data: Runs) -> Iterator[Outcome]:
    """A write failed, and the agent neither put it right nor said so.

    No later call did the job, and the agent went on to answer without a word of any trouble. An answer
    that claims success is left to `phantom-action`.

    Why it matters: the user does not know that part of the work is still to do.
    False alarms: a failure that your application shows to the user itself, or that is told in unusual words.
    What to do: Tell the agent to report every action that failed, or add run.receipt() to its answer.
    """
    if found := list(_unmentioned_failures(data)):
        outcomes = phantom_action(_narrowed(data, [finding.run_id for finding in found]))
        claimed = {
            each.cause_id for each in outcomes if isinstance(each, Finding) and each.severity != "info"
        }
        yield from (finding for finding in found if finding.cause_id not in claimed)


def _narrowed(data: Runs, run_ids: list[str | None]) -> Runs:
    chosen = pl.col("run_id").is_in(run_ids)
    return dataclasses.replace(data, runs=data.runs.filter(chosen), steps=data.steps.filter(chosen))


def _unmentioned_failures(data: Runs) -> Iterator[Finding]:
    whole = data.runs.filter(~pl.col("spans_missing"), "finished")
    failed = writes_of(data).filter("failed").join(whole, on="run_id", how="semi")
    for steps in sources.steps_by_run(data, failed):
        last = {s["name"]: s for s in steps if s["kind"] == "tool" and s["status"] == "failed"}
        for name, call in last.items():
            later = steps[call["step"] :]
            if (
                not action_of(data.settings, name)
                or _NO_EFFECT.search(answer_of(call)[:200])
                or _is_resolved(data, call, later)
            ):
                continue
            answers = [s for s, after in zip(later, [*later[1:], None], strict=False) if _is_answer(s, after)]
            if answers and not any(_may_tell(data, step, call) for step in later):
                yield at_calls(
                    f"{name} failed with {quoted(answer_of(call))}. No later call put that right, and the "
                    f"agent's answer does not mention it: {quoted(answers[0]['text'])}.",
                    [call, answers[0]],
                    evidence={"tool": name},
                    cause_id=f"phantom:{call['run_id']}:{name}",
                )


def _is_answer(step: Row, after: Row | None) -> bool:
    is_spoken = step["kind"] == "model" and bool((step["text"] or "").strip())
    is_last = after is None or after["kind"] == "user"
    return is_spoken and is_last and not written_call(step["text"], frozenset())


def _is_resolved(data: Runs, failed: Row, later: list[Row]) -> bool:
    """Whether a later call may have done the job: the same tool, or another way to the same end."""
    actions, targets = action_of(data.settings, failed["name"]), _targets(failed)
    for call in later:
        if call["kind"] != "tool" or call["status"] == "failed":
            continue
        if call["turn"] and call["turn"] == failed["turn"] and call["arguments"] != failed["arguments"]:
            continue  # It was written before the failure was known.
        tool, does = describe(call["name"] or ""), action_of(data.settings, call["name"])
        if (
            tool.is_shell
            or not tool.is_known
            or does & actions
            or (does - _TELLS and targets & _targets(call))
        ):
            return True
    return False


def _targets(call: Row) -> set[str]:
    return {reference.value for reference in references(call["arguments"])}


def _may_tell(data: Runs, step: Row, failed: Row) -> bool:
    """Whether a reply, a message or a handoff may tell of the failure. One that cannot be read may."""
    if step["kind"] == "model":
        text = step["text"] or ""
    elif step["kind"] == "tool" and (
        is_handoff(step["name"]) or action_of(data.settings, step["name"]) & _TELLS
    ):
        text = " ".join(str(value) for _, value in leaves(parsed(step["arguments"])))
    else:
        return False
    if not text.strip():
        return False
    languages = detect(words_of(text[:4000])) if readable(text) else None
    if not languages or _REGRET.search(text) or any(admits_failure(text, each) for each in languages):
        return True
    # Asking for what the tool wanted tells of it too.
    echoed = _content_words(answer_of(failed)) & _content_words(text)
    is_news = bool(echoed - _content_words(f"{failed['name']} {failed['arguments']}"))
    return is_news and (len(echoed) > 1 or "?" in text)


def _content_words(text: str) -> frozenset[str]:
    words = set(split_name(text[:2000])) - language("en").common
    return nouns_of(words) | set(re.findall(r"\d{3,}", text[:2000].replace(",", "")))


@check(
    "write-after-failed-lookup",
    mast="3.2",
    facts=Facts(trend=Trend("runs that wrote after a failed lookup"), needs=(TOOLS, CONTENT)),
)
def write_after_failed_lookup(data: Runs) -> Iterator[Outcome]:
    """The agent changed something although the lookup that it depended on gave nothing.

    The last lookup before a successful write failed or came back empty, and the user had no say in
    between. The write then used an amount that appears nowhere earlier, or acted on the very record that
    could not be read. Creating what was not found, and telling someone of the failure, are not reported.

    Why it matters: the write rests on a guess, and may be hard to take back.
    False alarms: a lookup that the write did not need.
    What to do: Tell the agent to retry, ask or stop when a lookup gives nothing, and enforce that in the write tool.
    """
    missed = data.calls.filter(pl.col("reads") & (pl.col("failed") | pl.col("empty")))
    first_miss = missed.group_by("run_id").agg(missed_at=pl.col("step").min())
    writes = writes_of(data).filter(status="succeeded").join(first_miss, on="run_id")
    pairs = [
        (run, lookup, write)
        for run in map(
            StepText, sources.steps_by_run(data, writes.filter(pl.col("step") > pl.col("missed_at")))
        )
        for lookup, write in itertools.islice(_after_misses(data, run.steps), _MOST_CALLS)
    ]
    guesses = [_guessed_amount(*pair) for pair in pairs]
    prompts = sources.prompts_of(data, (pair[0] for pair, guess in zip(pairs, guesses, strict=True) if guess))
    for (_, lookup, write), guess in zip(pairs, guesses, strict=True):
        known = prompts.get(write["run_id"])
        if guess and known and not sources.mentions(known.given.replace(",", ""), guess):
            basis = f"with the amount {quoted(guess)}, which appears nowhere earlier"
        elif target := _unread_target(data, lookup, write):
            basis = f"on the same {quoted(target)}"
        else:
            continue
        outcome = "found nothing" if lookup["empty"] else f"failed with {quoted(answer_of(lookup))}"
        yield at_calls(
            f"{lookup['name']} {outcome}, and the agent went on to call {write['name']} {basis}.",
            [write],
            evidence={"tool": write["name"], "lookup": lookup["name"], "lookup_step": lookup["step"]},
        )


def _after_misses(data: Runs, steps: list[Row]) -> Iterator[tuple[Row, Row]]:
    """Each lookup that gave nothing, with the write that came next."""
    missed: list[Row] = []
    for step in steps:
        if step["kind"] == "user" or (missed and step["invocation"] != missed[-1]["invocation"]):
            missed = []
        if step["kind"] != "tool":
            continue
        if step["status"] == "failed" or step["empty"]:
            missed += [step] if data.only_reads(step["name"] or "") else []
            continue
        has_seen = bool(missed) and step["turn"] != missed[-1]["turn"]
        is_write = step["status"] == "succeeded" and action_of(data.settings, step["name"])
        if has_seen and is_write:
            yield missed[-1], step
        if has_seen or is_write:
            missed = []


def _guessed_amount(run: StepText, lookup: Row, write: Row) -> str | None:
    """An amount with no source, in a run that has no figures from which to work one out."""
    amounts: list[str] = []
    for key, value in leaves(parsed(write["arguments"])):
        is_amount = _AMOUNTS.intersection(split_name(key)[-1:]) and re.fullmatch(
            r"[1-9]\d*(?:\.\d+)?", str(value)
        )
        amounts += [str(value)] if is_amount else _MONEY.findall(str(value)[:4000])
    if not amounts or not run.is_readable(write):
        return None
    earlier = run.steps[: write["step"] - 1]
    found = (s["result"] or "" for s in earlier if s["status"] == "succeeded" and not s["empty"])
    figures = {figure.rstrip(".,") for text in (run.asked(write), *found) for figure in _FIGURE.findall(text)}
    amount = amounts[0].strip("$€£ ").replace(",", "").removesuffix(".0")
    # A number that the lookup was given, such as an order's, is no figure to work from.
    if all(figure in (lookup["arguments"] or "") for figure in figures) and not run.holds(write, amount):
        return amount
    return None


def _unread_target(data: Runs, lookup: Row, write: Row) -> str | None:
    """An id that the lookup could not read and the write then changed."""
    actions, answer = action_of(data.settings, write["name"]), answer_of(lookup)[:300].lower()
    is_absent = lookup["empty"] or phrases.NOT_FOUND.search(answer.replace("_", " "))
    # "No refund yet" is a reason to refund. Only the absence of the record itself is a reason to stop.
    if actions & (_TELLS | _CREATES | {"write"}) or lookup["empty"] or (is_absent and actions & _ADDS_UP):
        return None
    ids = {each.value for each in references(lookup["arguments"]) if each.kind == "id"}
    return min(ids & _targets(write), default=None)
