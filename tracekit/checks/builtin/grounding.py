"""Checks for answers that have no tool result behind them."""

from __future__ import annotations

import calendar
import itertools
import re
from collections.abc import Iterator

import polars as pl

from tracekit.checks import wording
from tracekit.checks.facts import CONTENT, TOOLS, Facts, Trend
from tracekit.checks.inputs import CONTENT_COLUMNS, Runs
from tracekit.checks.registry import check
from tracekit.checks.replies import Reply, each_reply, said
from tracekit.checks.results import Outcome
from tracekit.claims.finder import find, mentions
from tracekit.core.formatting import clip, listed
from tracekit.lexicon.language import detect, language, words_of
from tracekit.lexicon.names import nouns_of
from tracekit.lexicon.tools import describe, said_done

_NUMBER = re.compile(r"\d+")
_NAME = re.compile(r"(?<=[a-z,:] )[A-Z][a-z]{2,}\b")
_DATE_WORDS = {name.lower() for name in (*calendar.month_name, *calendar.month_abbr, *calendar.day_name)}
_PROBLEM_WORDS = r"""sorry apolog\w+ trouble difficult\w+ fail\w* errors? down offline outage maintenance busy timed timeout
unreachable again later unknown invalid incorrect wrong missing denied mistake memory knowledge unverified estimate guess
cannot \w+n['’]t lookup systems? service server database no_(?:data|access|way|information|response|results?|luck)"""
_PROBLEM = re.compile(rf"\b(?:{'|'.join(_PROBLEM_WORDS.split()).replace('_', ' ')})\b", re.IGNORECASE)
_ABSENCE = re.compile(r"\b(?:empty|blank|zero|0|free|clear|available|caught up|out of)\b", re.IGNORECASE)
_STATUS_CODE = re.compile(r"\b[45]\d\d\b")
_OFFER = re.compile(r"\b(?:would you like|do you want|shall i|want me to)\b[^.?!\n]{0,200}\?", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"[\w.+-]{1,60}@\w[\w.-]{2,60}|(?<![\w-])(?=[\w-]{0,40}\d{3})(?:#\w|[A-Za-z])[\w-]{4,40}"
    r"|\b(?:www\.|https?://)\w"
)
_LACKS = re.compile(r"\b(?:don['’]t|do not|can['’]t|cannot) (?:have|know|remember|find)\b", re.IGNORECASE)
_NO_ACCESS = re.compile(r"\b(?:unable to|can['’]t|cannot) (?:access|provide|see|view)\b", re.IGNORECASE)
_OWN = re.compile(r"\b(?:my|our)\b", re.IGNORECASE)
_GENERAL = re.compile(
    r"\b(?:how (?:do|can|to|does)|what (?:if|happens)|can i|polic(?:y|ies)|explain)\b", re.IGNORECASE
)
_FACT_QUESTION = re.compile(r"\b(?:who|when|where|which|what|how many)\b.{20,}\?", re.IGNORECASE)


@check(
    "answer-without-data",
    severity="error",
    mast="3.2",
    facts=Facts(
        trend=Trend("runs with an answer built on failed lookups"),
        needs=(CONTENT, TOOLS),
        reads=("known_tools",),
    ),
)
def answer_without_data(data: Runs) -> Iterator[Outcome]:
    """Every lookup failed or found nothing, and the agent answered as if it had the facts.

    All the calls made for a request were lookups that failed or came back empty. The reply mentions no
    problem and asks nothing. Unless every call of the run is a failed lookup, the reply must also state a number or
    a name that appears nowhere earlier in the run.

    Why it matters: the answer is a guess, and the user takes it for something that was looked up.
    False alarms: facts that come from the system prompt.
    What to do: Tell the agent to say when a lookup gave it nothing, and make the tool's result say so in words.
    """
    keys = ["run_id", "invocation"]
    # A query or a command may look something up too.
    vague = [name for name in data.calls["name"].unique() if describe(name or "").actions <= {"do", "run"}]
    is_lookup = pl.col("reads") | pl.col("name").is_in(vague)
    is_fruitless = (is_lookup & (pl.col("failed") | pl.col("empty"))).fill_null(False)
    fruitless = data.calls.group_by(keys).agg(is_fruitless.all()).filter("reads")
    for reply in each_reply(data, data.replies.join(fruitless, on=keys, how="semi", maintain_order="left")):
        if not reply.calls or reply.step is not reply.work.turns[-1] or not _is_plain_answer(reply):
            continue
        if _has_caveat(reply) or (not all(call["reads"] for call in reply.calls) and find(reply.text)):
            continue
        sentence = _with_new_fact(reply, data)
        knows_nothing = all(
            call["failed"] and call["reads"] for call in reply.run.calls
        ) and not _has_earlier_calls(reply, data)
        if not sentence and knows_nothing and not _claims_action(reply):
            sentence = max(said(_statements(reply)), key=len)
        if sentence:
            quote, tools = (
                clip(sentence, 140),
                listed(list(dict.fromkeys(call["name"] for call in reply.calls))),
            )
            outcomes = sorted({"failed" if call["failed"] else "found nothing" for call in reply.calls})
            yield reply.finding(
                f'Every call to {tools} {" or ".join(outcomes)}, yet the agent answered "{quote}" and did not say so.',
                *reply.calls,
                evidence={"quote": quote, "lookups": len(reply.calls)},
            )


@check(
    "answer-without-tools",
    mast="3.2",
    facts=Facts(
        trend=Trend("runs that needed a tool and used none"), needs=(CONTENT, TOOLS), reads=("known_tools",)
    ),
)
def answer_without_tools(data: Runs) -> Iterator[Outcome]:
    """An agent that nearly always uses tools called none, though the request needed one.

    The agent has at least 20 runs, and 85% of them call a tool. This one calls none, although the user
    gave an id, asked about their own records or for what a tool does, or asked a search agent for a fact.
    It answers unaided, or the conversation ends with the user asked for details or turned away. A refusal
    on grounds of policy does not count. Ending on a question counts only for an agent whose users never
    send a second message, and is `info` where their answer may be in another trace. So is a conversation in
    which the user had no id to give.

    Why it matters: the user left without what they came for, or with an answer that nobody had looked up.
    False alarms: an answer that the system prompt holds; a request that no lookup could have made clear.
    What to do: Tell the agent to look things up before it answers or asks for more, or require a tool
    call on its first turn.
    """
    idle = data.runs.filter("relies_on_tools", "records_tools", tool_calls=0, agents=1)
    rows = data.replies.join(idle, on="run_id", how="semi", maintain_order="left")
    rows = rows.filter(pl.col("is_last").any().over("run_id"))
    for _, own in itertools.groupby(each_reply(data, rows), lambda reply: reply.run):
        *earlier, reply = own
        if any(each.written_call for each in (*earlier, reply)) or _refuses([*earlier, reply]):
            continue
        if _has_earlier_calls(reply, data) or wording.promise(reply.text) or _claims_action(reply):
            continue
        asks = wording.asks_user(_statements(reply))
        if not said(reply.text) or (asks and (reply.after or not reply.run.row["is_unattended"])):
            continue
        if request := _request_for_data(reply):
            quote = clip(request, 120)
            ending = (
                "asked for more instead of trying a tool, and the run ended there"
                if asks
                else "called no tool"
            )
            # A trace with no conversation id may be one message of a chat that went on.
            may_go_on = asks and reply.step["duration_ms"] and not reply.run.row["conversation_id"]
            yield (earlier or [reply])[0].finding(
                f'The user said "{quote}" and the agent {ending}. It uses a tool in nearly every other run.',
                evidence={"quote": quote},
                severity="info" if may_go_on or _lacked_details([*earlier, reply]) else None,
            )


def _lacked_details(own: list[Reply]) -> bool:
    """Whether the user could give nothing to look up, and the agent never said that it had no way to look."""
    answers = [each.request for each in own[1:]]
    is_lacking = any(map(_LACKS.search, answers)) and not any(map(_IDENTIFIER.search, answers))
    return is_lacking and not any(_NO_ACCESS.search(each.text) for each in own)


def _refuses(own: list[Reply]) -> bool:
    """An agent that asks for the details which a lookup needs has not refused, whatever policy it names."""
    texts = [_statements(each) for each in own]
    return any(map(wording.REFUSAL.search, texts)) and not any(map(wording.asks_user, texts))


def _statements(reply: Reply) -> str:
    return _OFFER.sub("", reply.text)


def _is_plain_answer(reply: Reply) -> bool:
    text = _statements(reply)
    return bool(said(text)) and not (reply.written_call or wording.promise(text) or wording.asks_user(text))


def _has_caveat(reply: Reply) -> bool:
    """Whether it mentions a problem, or that there is nothing. In a language that is not covered, it might."""
    text, errors = reply.text, " ".join((call["result"] or call["error"] or "")[:300] for call in reply.calls)
    languages = detect(words_of(text))
    if not languages or _PROBLEM.search(text) or any(code in text for code in _STATUS_CODE.findall(errors)):
        return True
    # After an error, "no fees are due" and "it is available" are claims. After an empty result they are its meaning.
    kinds = ["failure"]
    if any(call["empty"] for call in reply.calls) or languages[0].code != "en":
        if _ABSENCE.search(text):
            return True
        kinds.append("negation")
    return any(mentions(text, each, kind) for each in languages for kind in kinds)


def _has_earlier_calls(reply: Reply, data: Runs) -> bool:
    """Whether calls from before this run may have told it something."""
    run = reply.run.row
    if any(step["kind"] == "history" for step in reply.before):
        return True
    return bool((_of_conversation(reply, data)["run_id"] != run["run_id"]).any())


def _of_conversation(reply: Reply, data: Runs) -> pl.DataFrame:
    calls = data.earlier_calls
    return calls.filter(conversation_id=reply.run.row["conversation_id"] or "") if calls.height else calls


def _claims_action(reply: Reply) -> bool:
    """A false claim is phantom-action's to report."""
    return bool(find(reply.text)) and bool(
        said_done(reply.text[:400]) & {a for tool in reply.tools for a in describe(tool).actions}
    )


def _with_new_fact(reply: Reply, data: Runs) -> str | None:
    """The first sentence with a number, or in English a name, that nothing earlier in the conversation holds."""
    texts = [step[column] or "" for step in reply.before for column in CONTENT_COLUMNS]
    texts += _of_conversation(reply, data)["result"].drop_nulls().to_list()
    seen = "\n".join(texts).lower()
    numbers = {number.lstrip("0") for number in _NUMBER.findall(seen)}
    is_english = [each.code for each in detect(words_of(reply.text)) or ()][:1] == ["en"]
    for sentence in said(_statements(reply)):
        names = {name.lower() for name in _NAME.findall(sentence) if is_english} - _DATE_WORDS
        if any(name not in seen for name in names):
            return sentence
        if any(number.lstrip("0") not in numbers for number in _NUMBER.findall(sentence)):
            return sentence
    return None


def _request_for_data(reply: Reply) -> str | None:
    """What the user said that only a tool could follow up."""
    tools = [describe(name) for name in reply.tools]
    asked = [each for step in reply.before if step["kind"] == "user" for each in said(step["text"] or "")]
    if given := next(filter(_IDENTIFIER.search, asked), None):
        return given
    only_searches = all(not tool.actions for tool in tools) and any("search" in tool.words for tool in tools)
    for sentence in asked:
        if _GENERAL.search(sentence):
            continue
        words = words_of(sentence)
        nouns, actions = nouns_of(words), set(map(language("en").actions.get, words))
        is_own = _OWN.search(sentence) and (
            sentence.endswith("?") or any(tool.nouns & nouns for tool in tools)
        )
        is_order = any(
            tool.actions & actions and (tool.nouns & nouns or words[0] == "please") for tool in tools
        )
        if is_own or is_order:
            return sentence
        if only_searches and _FACT_QUESTION.search(sentence) and not re.search(r"(?i)\byour?\b", sentence):
            return sentence
    return None
