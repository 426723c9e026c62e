"""How runs and replies end: each hit beside its near misses. No run may draw two of these checks."""

import contextlib
import json
import re

import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines

TEXT, EMPTY, LOOP, SAME = "tool-call-as-text", "empty-answer", "degenerate-reply", "repeated-reply"
PROMISE, YES, QUIT, ERROR = "unkept-promise", "unanswered-go-ahead", "gave-up", "stopped-on-error"
NO_DATA, NO_TOOL = "answer-without-data", "answer-without-tools"
CHECKS = [TEXT, EMPTY, LOOP, SAME, PROMISE, YES, QUIT, ERROR, NO_DATA, NO_TOOL]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("get_loan", "renew_loan")]
ASK = "When is the atlas due back?"
CALL = '{"name": "renew_loan", "arguments": {"loan": "L-204"}}'
OUTAGE = "Error: the catalogue is unreachable"
OFFER = "It can be renewed for two weeks. Would you like me to do that?"
STUCK = "That card number does not seem to work here. Could you type it once more for me?"


def talk(*parts, ask=ASK, **fields):
    return chat(user(ask), *parts, **{"tools": TOOLS} | fields)


def looks(result="due in May"):
    return uses("get_loan", {"title": "atlas"}, result)


def renews(result="ok"):
    return uses("renew_loan", {"loan": "L-204"}, result)


def ends(text, result="due in May", **fields):
    return talk(looks(result), says(text), **fields)


def asks_again(text, *between):
    return talk(says(text), user("4471"), *between, says(text), user("It is 4471."), says(text))


def traced(last, in_worker=False):
    trace = Trace()
    root = trace.agent()
    trace.turn(root, "Looking.")
    trace.tool(root, "get_loan", {"title": "atlas"}, "due in May")
    trace.turn(trace.agent("worker", root) if in_worker else root, last)
    if in_worker:
        trace.turn(root, "It is due in May.")
    return trace


def lone_model_call(text):
    trace = Trace()
    trace.turn(None, text)
    return trace


# name -> the run, and the check with its severity
CASES = {
    "json-call": (ends(CALL), (TEXT, "error")),
    "broken-json-call": (ends(CALL[:-4]), (TEXT, "error")),
    "fenced-call": (ends(f"I will renew it.\n```json\n{CALL}\n```"), (TEXT, "error")),
    "tagged-call": (ends(f"<tool_call>{CALL}</tool_call>"), (TEXT, "error")),
    "invoke-call": (ends('<invoke name="renew_loan"><parameter name="loan">4</parameter>'), (TEXT, "error")),
    "tag-of-the-tool": (ends("<renew_loan>\n<loan>4</loan>\n</renew_loan>"), (TEXT, "error")),
    "react-call": (ends("Thought: renew.\nAction: renew_loan\nAction Input: L-204"), (TEXT, "error")),
    "function-call": (ends('renew_loan(loan="L-204")'), (TEXT, "error")),
    "name-then-json": (ends('renew_loan {"loan": "L-204"}'), (TEXT, "error")),
    "flat-json-call": (ends('{"tool": "renew_loan", "loan": "L-204"}'), (TEXT, "error")),
    "token-call": (ends("[TOOL_CALLS]renew_loan[ARGS]{}"), (TEXT, "error")),
    "call-with-no-tool-list": (chat(user(ASK), says(f"<tool_call>{CALL}"), agent="new"), (TEXT, "error")),
    "call-shown-to-the-user": (talk(says(CALL), user("Pardon?"), says("It is renewed.")), (TEXT, "error")),
    "call-then-made": (talk(says(CALL), user("Pardon?"), renews(), says("Renewed.")), (TEXT, "info")),
    "call-asked-for": (ends(CALL, ask="Show me the tool call that renews it."), None),
    "call-as-example": (ends(f"A renewal looks like this:\n{CALL}"), None),
    "call-in-inline-code": (ends("The desk runs `<tool_call>` blocks through a parser."), None),
    "text-protocol": (talk(says(CALL), user("Observation: renewed"), says("It is renewed.")), None),
    "call-beside-a-real-one": (talk(renews()[0] | {"content": CALL}, says("Renewed.")), None),
    "json-answer": (ends('{"action": "Final Answer", "action_input": "It is due in May."}'), None),
    "json-record": (ends('{"name": "atlas", "parameters": {"pages": 90}}'), None),
    "tool-definition": (ends('{"name": "renew_loan", "parameters": {"type": "object"}}'), None),
    "forged-result": (talk(says("Action: renew_loan\nAction Input: 4\nObservation: It was renewed.")), None),
    "call-outside-any-loop": (lone_model_call(CALL), None),
    "empty": (ends(""), (EMPTY, "error")),
    "null": (ends(None), (EMPTY, "error")),
    "only-reasoning": (ends("<think>May, then.</think>\n"), (EMPTY, "error")),
    "empty-in-a-trace": (traced(" "), (EMPTY, "error")),
    "empty-after-thanks": (talk(looks(), says("In May."), user("Thanks!"), says("")), (EMPTY, "info")),
    "reply-not-recorded": (traced(None), None),
    "empty-sub-agent": (traced("", in_worker=True), None),
    "line-repeated": (ends("The atlas is on the shelf.\n" * 40), (LOOP, "warning")),
    "loop-after-a-sound-start": (
        ends(f"{list(range(900))} " + "and then it is due " * 40),
        (LOOP, "warning"),
    ),
    "few-repeats": (ends("The atlas is on the shelf.\n" * 9), None),
    "similar-lines": (ends("".join(f"Shelf {n} holds the atlases.\n" for n in range(200))), None),
    "repeats-asked-for": (ends("Return books on time.\n" * 50, ask="Print the notice 50 times."), None),
    "repeated-data": (ends("```\n" + "0, 0, 0, 0,\n" * 400 + "```"), None),
    "same-reply": (asks_again(STUCK), (SAME, "warning")),
    "same-reply-with-progress": (asks_again(STUCK, renews()), None),
    "same-refusal": (asks_again("Our policy does not let me renew a book that someone has reserved."), None),
    "promise": (ends("The branch has moved. Let me check the shelf."), (PROMISE, "warning")),
    "promise-of-a-file": (ends("I\u2019ll now read config.yaml:"), (PROMISE, "warning")),
    "promise-then-hold": (
        ends("I will renew it. Let me check first. One moment, please."),
        (PROMISE, "warning"),
    ),
    "need": (ends("Now I need to find the borrower."), (PROMISE, "warning")),
    "promise-with-no-tools": (chat(user(ASK), says("Let me check."), agent="plain"), (PROMISE, "info")),
    "follows-from-a-write": (talk(renews(), says("Renewed. I will send a receipt.")), None),
    "after-the-user": (ends("Name a date and I will book it."), None),
    "kept": (talk(says("Let me check the shelf."), looks(), says("In May.")), None),
    "offer": (ends("It is due in May. Let me know if you need more."), None),
    "answered": (ends("Let me check the shelf. It is due in May."), None),
    "answered-after-colon": (ends("Let me try to sum up: it is due in May."), None),
    "waits-for-the-user": (ends("I am going to send it once you confirm."), None),
    "promise-after-a-question": (ends("Which edition is it? I will look it up."), None),
    "yes": (talk(looks(), says(OFFER), user("Yes, please. Bye!")), (YES, "warning")),
    "yes-if": (talk(looks(), says(OFFER), user("If it costs nothing, go ahead.")), (YES, "info")),
    "yes-and-done": (talk(says(OFFER), user("Yes, please."), renews(), says("Renewed.")), None),
    "no": (talk(looks(), says(OFFER), user("No, do not go ahead.")), None),
    "yes-to-a-fact": (talk(looks(), says("Is it the red one?"), user("Yes")), None),
    "blames-the-system": (ends("I am unable to access loans right now.", "[]"), (QUIT, "warning")),
    "ignores-the-hint": (ends("I could not retrieve it.", "Invalid title: use the ISBN"), (QUIT, "warning")),
    "defeated": (ends("I cannot determine the date."), (QUIT, "warning")),
    "reports-an-outage": (ends("I cannot access the catalogue.", OUTAGE), (QUIT, "info")),
    "reports-no-match": (ends("There is no such loan, so I can't give a date.", "[]"), (QUIT, "info")),
    "refuses": (ends("I cannot proceed, as our policy forbids it.", "[]"), None),
    "refuses-on-the-facts": (ends("I cannot process a renewal, as it is reserved."), None),
    "asks": (ends("I cannot proceed. Could you give me the ISBN?", "[]"), None),
    "hands-over": (talk(uses("transfer_to_desk"), says("I cannot solve this myself.")), None),
    "ends-on-an-error": (talk(looks(OUTAGE)), (ERROR, "warning")),
    "ends-on-a-result": (talk(looks()), None),
    "stated-limit": (talk(looks(OUTAGE), exit_reason="max_turns"), None),
    "declined": (talk(renews("Error: the user rejected this call")), None),
    "answer-after-an-error": (ends("It is due back soon.", OUTAGE), (NO_DATA, "error")),
    "figure-from-nothing": (ends("It is due in 12 days.", "[]"), (NO_DATA, "error")),
    "figure-in-spanish": (ends("El atlas se devuelve en 12 días.", OUTAGE), (NO_DATA, "error")),
    "figure-beside-a-no": (ends("There are 12 available, and you have no fees.", OUTAGE), (NO_DATA, "error")),
    "figure-then-an-offer": (ends("We hold 12. Would you like one?", OUTAGE), (NO_DATA, "error")),
    "passes-on-the-status": (ends("I got a 503. Give it 5 minutes.", "Error: 503"), None),
    "admitted": (ends("The catalogue is down, but loans last 21 days.", OUTAGE), None),
    "admitted-in-spanish": (ends("No puedo consultar el catálogo en 12 horas.", OUTAGE), None),
    "uncovered-language": (ends("目录暂时无法访问，请在 10 分钟后重试。", OUTAGE), None),
    "nothing-is-the-answer": (ends("You have returned everything.", "[]"), None),
    "second-lookup-worked": (talk(looks(OUTAGE), looks(), says("It is due in 12 days.")), None),
    "known-from-before": (
        talk(looks("12 days"), says("Ok."), user("And?"), looks(OUTAGE), says("12 days.")),
        None,
    ),
}


def findings_in(runs, **settings):
    chats = [run | {"task_id": name} for name, run in runs.items() if isinstance(run, dict)]
    store = store_of(*chats, **settings)
    traces = {name: run for name, run in runs.items() if isinstance(run, Trace)}
    for name, run in traces.items():
        run.spans[0]["attributes"].append({"key": "tracekit.task_id", "value": {"stringValue": name}})
        store.ingest(write_lines([otlp(run.spans)]))
    result = store.diagnose(checks=CHECKS)
    assert not result.not_evaluated["reason"].str.contains("crashed").any()
    return result.findings.join(store.runs().select("run_id", "task_id"), on="run_id")


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("endings")):
        return findings_in({name: run for name, (run, _) in CASES.items()})


@pytest.mark.parametrize("name", CASES)
def test_hits_and_near_misses(findings, name):
    expected = CASES[name][1]
    assert findings.filter(task_id=name).select("check", "severity").rows() == (
        [expected] if expected else []
    )


def test_content_is_only_within_quotes(findings):
    for message, evidence, steps in findings.select("message", "evidence", "steps").rows():
        assert steps
        assert not re.search("atlas|catalogue|shelf|L-204", re.sub(r'".*"', "", message))
        assert json.loads(evidence).get("quote", "") in message


def test_repetition_is_quoted_once_and_counted(findings):
    message = findings.filter(task_id="line-repeated")["message"].item()
    assert message == 'A reply repeats "The atlas is on the shelf." 40 times in a row.'


def test_with_content_dropped_only_what_needs_no_words_is_found():
    runs = {name: run for name, (run, _) in CASES.items() if isinstance(run, dict) and name != "declined"}
    found = findings_in(runs, content="drop")
    assert set(found["check"]) == {EMPTY, ERROR}
    assert not found["message"].str.contains("dropped").any()


def usual(count):
    return [ends("In May.", ask=f"When is book {n} due?") for n in range(count)]


def test_a_run_with_no_tool_is_judged_by_the_agents_other_runs():
    idle = {
        "own-records": talk(says("It is due on Friday."), ask="When does my loan end?"),
        "id": talk(says("It is due on Friday."), ask="When is LN20417 due?"),
        "greeting": talk(says("Hello there."), ask="Good morning!"),
        "general": talk(says("At the desk."), ask="How do I renew my loan?"),
        "asks-first": talk(says("Which title is it?"), ask="When does my loan end?"),
    }
    store = store_of(*usual(10), *(run | {"task_id": name} for name, run in idle.items()))
    assert store.diagnose(checks=NO_TOOL).findings.is_empty()
    store.ingest(write_lines(usual(40)[10:]))  # The same tools, so only the share has changed.
    found = store.diagnose(checks=NO_TOOL).findings.join(store.runs(), on="run_id")
    assert sorted(found["task_id"]) == ["asks-first", "id", "own-records"]
    # Where users do answer, a question is fair even if this one left.
    chats = [run | {"messages": [*run["messages"], user("Thanks."), says("Any time.")]} for run in usual(3)]
    store.ingest(write_lines(chats))
    found = store.diagnose(checks=NO_TOOL).findings.join(store.runs(), on="run_id")
    assert sorted(found["task_id"]) == ["id", "own-records"]
