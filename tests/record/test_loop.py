"""Runs: their tree, their labels and why they ended."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from record.support import inbox_spans, named, reply, rows, support_run

import tracekit
from tracekit.record import progress
from tracekit.record.loop import current_run
from tracekit.spans import attrs
from tracekit.spans.span import ERROR

ASKS = reply(None, ("c1", "search", {}))


def take_turn(response):
    with tracekit.turn("gpt-4o") as turn:
        turn.record(response)


def edges():
    """(parent, child) for every span, by the last word of their names."""
    spans = inbox_spans()
    names = {span.span_id: span.name.split()[-1] for span in spans} | {None: ""}
    return sorted((names[span.parent_id], names[span.span_id]) for span in spans)


def ending(agent="a"):
    [span] = named(f"invoke_agent {agent}")
    return span.attributes.get(attrs.EXIT_REASON), span.attributes.get(attrs.EXIT_INFERRED, False)


def test_a_run_reaches_the_store_with_its_labels_and_sub_agent():
    labels = {
        "task_id": 17,
        "variant": "v2",
        "conversation_id": "c-1",
        "tags": {"team": "billing"},
        "rung": 3,
    }
    with tracekit.run("lead", max_turns=8, **labels) as run:
        take_turn(reply(None, ("d1", "delegate", {})))
        with run.tool("delegate", {}) as call:
            call.result = support_run().exit_reason
        take_turn("Done.")
        run.outcome(success=True, score=0.5)

    [stored] = tracekit.open("tracekit.duckdb").runs().to_dicts()
    expected = {
        "run_id": run.run_id,
        "agent": "lead",
        "turns": 4,
        "tool_sequence": ["delegate", "lookup"],
        "input_tokens": 30,
        "exit_reason": "completed",
        "turn_cap": 8,
        "task_id": "17",
        "variant": "v2",
        "conversation_id": "c-1",
        "success": True,
        "score": 0.5,
    }
    assert {name: stored[name] for name in expected} == expected
    assert "billing" in str(stored["tags"])
    assert rows("SELECT agent, depth FROM invocations ORDER BY depth") == [("lead", 0), ("support", 1)]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        pytest.param([ASKS, "tool", ASKS, "tool"], ("max_turns", True), id="tool-call-at-the-cap"),
        pytest.param([ASKS, "tool", ASKS], ("max_turns", True), id="request-at-the-cap"),
        pytest.param(["Action: a", "tool", "Action: b", "tool"], ("max_turns", True), id="text-protocol"),
        pytest.param([ASKS, "tool", "Done."], ("completed", False), id="answer-at-the-cap"),
        pytest.param([ASKS, "tool"], ("completed", False), id="below-the-cap"),
        pytest.param([reply("It is", finish="length")], ("max_tokens", True), id="cut-off"),
        pytest.param([reply("It is", finish="length"), "so."], ("completed", False), id="continued"),
    ],
)
def test_the_exit_reason_is_worked_out_from_the_last_steps(steps, expected):
    with tracekit.run("a", max_turns=2) as run:
        for step in steps:
            if step == "tool":
                with run.tool("search"):
                    pass
            else:
                take_turn(step)
    assert ending() == expected
    assert rows("SELECT exit_reason, NOT exit_stated FROM runs") == [expected]


def test_a_cap_hit_is_found_when_another_instrumentation_records_the_turns(provider, tracer):
    with tracekit.run("a", max_turns=2, tracer_provider=provider) as run:
        for _ in range(2):
            tracer.start_span("chat gpt-4o", attributes={attrs.OPERATION: "chat"}).end()
            with run.tool("search"):
                pass
    assert rows("SELECT turns, exit_reason FROM runs") == [(2, "max_turns")]


@pytest.mark.parametrize(("scope", "left"), [("invocation", 2), ("run", 0)])
def test_the_cap_scope_says_whether_sub_agents_use_up_turns(scope, left):
    with tracekit.run("a", max_turns=3, cap_scope=scope) as run:
        take_turn(ASKS)
        with run.tool("search"):
            support_run()
    assert (run.turns_left, run.exit_reason) == (left, "completed" if left else "max_turns")


@pytest.mark.parametrize(("stop_at", "turns", "reason"), [(None, 3, "max_turns"), (2, 2, "budget")])
def test_turns_counts_until_the_cap_or_a_stop(stop_at, turns, reason):
    with tracekit.run("a", max_turns=3) as run:
        for number in run.turns():
            take_turn(ASKS)
            if number == stop_at:
                run.stop("cost_limit")
    assert (run.turns_used, ending()) == (turns, (reason, False))


@pytest.mark.parametrize(
    ("error", "stated", "reason"),
    [
        (ValueError("bad"), None, "error"),
        (ValueError("bad"), "completed", "error"),
        (ValueError("bad"), "budget", "budget"),
        (TimeoutError(), None, "timeout"),
        (KeyboardInterrupt(), None, "cancelled"),
        (RuntimeError("Max turns (5) exceeded"), None, "max_turns"),
        (SystemExit(1), None, "error"),
    ],
)
def test_an_exception_is_recorded_and_propagates_unchanged(error, stated, reason):
    with pytest.raises(type(error)) as caught, tracekit.run("a") as run, run.turn():
        run.exit_reason = stated
        raise error
    assert caught.value is error
    assert ending() == (reason, False)
    marks = [(s.status, s.attributes[attrs.ERROR_TYPE], s.events[0].name) for s in inbox_spans()]
    assert marks == [(ERROR, type(error).__name__, "exception")] * 2
    assert current_run() is None


def test_exiting_with_status_zero_is_no_error():
    with pytest.raises(SystemExit), tracekit.run("a"):
        take_turn("Bye.")
        raise SystemExit(0)
    assert ending() == ("completed", False)


def test_bad_values_are_logged_and_a_misspelt_argument_is_refused(caplog):
    with tracekit.run("a", max_turns=0, cap_scope="global", tags=["x"], rung=9) as run:
        run.stop("complted")
    assert ending() == ("unknown", False)
    assert not named("invoke_agent a")[0].attributes.keys() & {attrs.MAX_TURNS, attrs.CAP_SCOPE, attrs.RUNG}
    assert len(caplog.records) == 5
    with pytest.raises(TypeError, match="did you mean max_turns"):
        tracekit.run("a", max_turn=3)


def test_concurrent_async_runs_keep_their_own_steps():
    @tracekit.tool
    async def fetch(owner):
        await asyncio.sleep(0)
        return owner

    async def agent(name):
        async with tracekit.run(name) as run:
            async with tracekit.turn(f"{name}-model"):
                await asyncio.sleep(0)
            await asyncio.gather(fetch(name), fetch(name))
        return [call.result for call in run.calls]

    async def main():
        return await asyncio.gather(agent("a"), agent("b"))

    assert asyncio.run(main()) == [["a", "a"], ["b", "b"]]
    expected = [[("", n), (n, f"{n}-model"), (n, "fetch"), (n, "fetch")] for n in "ab"]
    assert edges() == sorted(expected[0] + expected[1])


def test_a_cancelled_task_is_a_cancelled_run():
    @tracekit.run("a")
    async def agent():
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(agent())
        await asyncio.sleep(0)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert ending() == ("cancelled", False)


def test_steps_in_other_threads_belong_to_their_run():
    def work(_):
        with run.tool("delegate"), tracekit.run("helper"), tracekit.turn("m"):
            pass

    with tracekit.run("a") as run, ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert edges() == sorted([("", "a")] + [("a", "delegate"), ("delegate", "helper"), ("helper", "m")] * 3)


def test_each_call_of_a_decorated_function_is_a_run():
    @tracekit.run
    def answer(question):
        """Answers."""
        current_run().outcome(success=question == "easy")
        return f"about {question}"

    assert [answer("easy"), answer("hard"), answer.__doc__] == ["about easy", "about hard", "Answers."]
    assert rows("SELECT agent, success FROM runs ORDER BY started_at") == [
        ("answer", True),
        ("answer", False),
    ]


def test_a_generator_run_does_not_take_in_its_consumers_steps():
    @tracekit.run("a")
    def stream():
        with tracekit.turn("m"):
            sent = yield "first"
        with contextlib.suppress(KeyError), tracekit.tool("inner"):
            yield sent
        yield "recovered"

    generator = stream()
    assert next(generator) == "first"
    with tracekit.tool("consumer"):
        assert generator.send("echo") == "echo"
    assert generator.throw(KeyError()) == "recovered"
    generator.close()
    assert edges() == [("", "a"), ("", "consumer"), ("a", "inner"), ("a", "m")]
    assert ending() == ("cancelled", False)
    assert not trace.get_current_span().get_span_context().is_valid


def test_a_block_can_end_in_another_thread_than_it_began_in(caplog):
    def stream():
        with tracekit.run("a") as run:
            yield
            with run.turn("m"):
                pass

    generator = stream()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(next, generator).result()
    assert list(generator) == []
    assert (edges(), caplog.text, current_run()) == ([("", "a"), ("a", "m")], "", None)


def test_the_log_of_calls_includes_sub_agents_and_is_bounded(monkeypatch):
    monkeypatch.setattr(progress, "MAX_CALLS", 2)
    with tracekit.run("a") as run:
        with run.tool("forgotten"):
            pass
        support_run()
        with run.tool("read") as call:
            call.result = "Error: " + "x" * 50_000
    lookup, read = run.calls
    assert lookup == progress.CallRecord("lookup", {"order": "secret argument"}, "secret result", False)
    assert (len(read.result), read.failed, run.call_count) == (progress.MAX_CALL_CHARACTERS, True, 3)


def test_expected_calls_reach_the_store_and_no_other_exporter(provider, other_backend):
    def notify(): ...

    provider.add_span_processor(tracekit.span_processor())
    calls = [{"name": "refund", "args": {"order": 7}}, notify]
    with tracekit.run("a", expected=calls, tracer_provider=provider), tracekit.run("helper", expected=[]):
        take_turn(ASKS)
    assert tracekit.open().runs()["expected"].to_list() == [
        '[{"arguments":{"order":7},"tool":"refund"},{"tool":"notify"}]'
    ]
    assert [attrs.EXPECTED in span.attributes for span in other_backend.get_finished_spans()] == [False] * 3


@pytest.mark.parametrize("calls", [7, [object()], [{"args": {}}], iter(["search"])])
def test_malformed_expected_calls_are_logged_and_cost_nothing_else(calls, caplog):
    with tracekit.run("a", expected=calls, task_id=17):
        take_turn(ASKS)
    assert "tracekit ignored expected" in caplog.text
    assert tracekit.open().runs().select("task_id", "expected").rows() == [("17", None)]
