"""A call failed, found nothing or succeeded alike whether its content is kept, redacted, dropped or pruned."""

import json

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines
from opentelemetry.sdk.trace import TracerProvider

import tracekit
from tracekit.core.jsontext import dumps
from tracekit.privacy.policy import Privacy
from tracekit.spans import attrs, result_states
from tracekit.spans.messages import Result
from tracekit.spans.span import Event, Span

CALLS = [
    ("issue_refund", {"order": 7}, "The card was declined.", "failed"),
    ("get_payment", {"order": 7}, "The card was declined.", "succeeded"),
    ("search_orders", {"q": "lamp"}, "[]", "empty"),
    ("clear_basket", {"id": 3}, "[]", "succeeded"),
    ("find_author", {"q": "Kim"}, "Could not find Kim.", "empty"),
    ("get_definition", {"q": "hf"}, "Heart failure: the heart pumps too little.", "succeeded"),
    ("bash", {"command": "ls x"}, "exit code: 2", "failed"),
]
# Only a span that shows the arguments can tell that this is no refusal.
ASKED_FOR = ("update_claim", {"status": "declined"}, '{"status": "declined"}', "succeeded")
PATTERNS = ["declined", r"not find", "exit code"]


def request(id, name, arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"id": id, "function": {"name": name, "arguments": dumps(arguments)}}],
    }


def answer(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def flattened(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flattened(f"{prefix}.{key}", item).items()}


def in_genai(given, reply):
    return {attrs.INPUT_MESSAGES: given, attrs.OUTPUT_MESSAGES: [reply]}


def in_openinference(given, reply):
    return flattened("llm.input_messages", given) | flattened("llm.output_messages", [reply])


def in_messages(spell, resends):
    """No tool spans, and tool messages with only a call id. Where the history is resent, that id repeats."""
    trace, given = Trace(), [user("Help")]
    root, calls = trace.agent(), [*CALLS, *[ASKED_FOR] * resends]
    for name, arguments, result, _ in calls:
        id = "c0" if resends else name
        reply = request(id, name, arguments)
        trace.turn(root, attributes=spell(given, reply))
        given = [*[*given, reply] * resends, answer(id, result)]
    trace.turn(root, attributes=spell(given, says("Bye")))
    return trace, calls


def in_tool_spans(spell):
    trace = Trace()
    root = trace.agent()
    for name, arguments, result, _ in (*CALLS, ASKED_FOR):
        trace.span(name, spell(name, arguments, result), root)
    return trace, [*CALLS, ASKED_FOR]


def logs():
    yield chat(user("Help"), *(uses(*call[:3]) for call in (*CALLS, ASKED_FOR))), [*CALLS, ASKED_FOR]
    for spell in (in_genai, in_openinference):
        yield in_messages(spell, resends=True)
        yield in_messages(spell, resends=False)
    yield in_tool_spans(
        lambda _, a, r: {"openinference.span.kind": "TOOL", "input.value": a, "output.value": r}
    )
    yield in_tool_spans(
        lambda n, a, r: (
            {"ai.operationId": "ai.toolCall"}
            | {"ai.toolCall.name": n, "ai.toolCall.args": a, "ai.toolCall.result": r}
        )
    )


def states(store):
    state = "CASE WHEN empty THEN 'empty' WHEN NOT empty OR status = 'failed' THEN status END"
    sql = f"SELECT list({state} ORDER BY step) FROM steps WHERE kind = 'tool' GROUP BY run_id"
    return sorted(store.sql(sql).to_series().to_list(), key=str)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"redact": PATTERNS}, {"content": "drop"}], ids=str)
def test_every_convention_gives_the_same_states_also_after_a_prune(settings):
    records, calls = zip(*logs(), strict=True)
    expected = sorted(([call[3] for call in each] for each in calls), key=str)
    store = store_of(*records[1:], **settings)
    store.ingest(write_lines(records[:1]))
    assert states(store) == expected
    assert store.prune(content_only=True, everything=True).runs == len(records)
    assert states(store) == expected


@pytest.mark.parametrize("mode", ["redact", "drop"])
def test_a_log_record_without_its_span_keeps_the_state_on_its_event(mode):
    event = Event("gen_ai.tool.message", 1, {"id": "c1", "content": "The card was declined."})
    privacy = Privacy(mode, ("declined",))
    stored = privacy.apply(Span("a" * 32, "b" * 16, events=[event]))
    assert stored.attributes == {}
    assert privacy.apply(stored) == stored
    content = stored.events[0].attributes["content"]
    result = Result(json.loads(content)["parts"][0]["response"] if mode == "drop" else content, "c1")
    saved = result_states.saved_on(stored)
    found = [result_states.of_reply(result, tool, None, saved) for tool in ("issue_refund", "get_payment")]
    assert found == ["failed", "succeeded"]


@pytest.mark.parametrize("mode", ["keep", "drop"])
def test_the_recorder_gives_the_same_states(mode, monkeypatch):
    monkeypatch.setenv("TRACEKIT_CONTENT", mode)
    provider = TracerProvider()
    provider.add_span_processor(tracekit.span_processor("runs.duckdb", drain=False))
    with tracekit.run("support", tracer_provider=provider) as run:
        for name, arguments, result, _ in (*CALLS, ASKED_FOR):
            with run.tool(name, arguments) as call:
                call.result = result
        with run.tool("search_orders") as call:
            call.result = []
            call.fail()
    provider.shutdown()
    assert states(tracekit.open("runs.duckdb")) == [[*(call[3] for call in (*CALLS, ASKED_FOR)), "failed"]]


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("tracekit", ["succeeded", "failed", "failed", "failed", "empty"]),
        ("app", ["failed", "succeeded", "failed", "failed", "empty"]),
    ],
)
def test_the_recorders_guess_is_made_anew_where_the_result_is_readable(scope, expected):
    trace = Trace(scope=scope)
    root, failed = trace.agent(), {attrs.TOOL_FAILED: True}
    trace.tool(root, "get_definition", {}, "Heart failure: the heart pumps too little.", failed)
    trace.tool(root, "search_people", {}, "Email not valid", {attrs.TOOL_FAILED: False})
    trace.tool(root, "get_definition", {}, "Fine", failed, error="the tool reported a failure")
    trace.tool(root, "get_definition", {}, "[redacted:0123456789ab]: no access", failed)
    trace.tool(root, "search_people", {}, None, {attrs.TOOL_FAILED: False, attrs.TOOL_EMPTY: True})
    assert states(store_of(trace)) == [expected]


def test_an_empty_result_is_shown_as_such(tmp_path, tk):
    store = store_of(chat(user("Help"), *(uses(*call[:3]) for call in CALLS[:3]), says("Bye"), id="r1"))
    marks = [line.split()[1] for line in tk("show", "r1", "--db", store.path).out.splitlines() if "→" in line]
    assert marks == ["✗", "✓", "∅"]
    store.write_run("r1", "run.html")
    assert (tmp_path / "run.html").read_text(encoding="utf-8").count("found nothing") == 1
    assert store.sql(saved="tool-reliability").filter(empty=1)["tool"].to_list() == ["search_orders"]
