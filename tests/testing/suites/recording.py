"""These tests depend on their order. The application's global provider, if any, is set by a conftest.py."""

import asyncio
import contextvars
import random
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scripted import FIND, agent, chat, failure

import tracekit

tracer = trace.get_tracer("app")  # Before there is a provider, as a library gets it.
left = {}


def agents(agent_trace):
    return [detail.run["agent"] for detail in agent_trace.runs]


def test_runs_and_plain_instrumentation_are_recorded_from_any_thread(agent_trace):
    thread = threading.Thread(target=agent, args=[FIND], kwargs={"db": "named.duckdb"})
    thread.start()
    thread.join()
    chat(tracer)
    assert [detail.run["turns"] for detail in agent_trace.runs] == [2, 1]
    agent_trace.assert_exit_reason("completed", "unknown")


def test_a_run_is_left_open(agent_trace):
    left["context"] = contextvars.copy_context()
    left["run"] = left["context"].run(tracekit.run("straggler").__enter__)


def test_it_is_no_part_of_the_next_test(agent_trace):
    left["context"].run(agent, FIND, name="its-helper")
    left["context"].run(left["run"].__exit__, None, None, None)
    assert "recorded no agent run" in failure(agent_trace.assert_no_findings)


@pytest.mark.asyncio
async def test_with_pytest_asyncio(agent_trace):
    @tracekit.run("concurrent")
    async def work():
        await asyncio.sleep(0)
        await asyncio.to_thread(agent, FIND, name="helper")

    await asyncio.gather(work(), work())
    assert agents(agent_trace) == ["concurrent"] * 2
    agent_trace.assert_called("find_order", {"order": 7}, times=2)


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_with_anyio(agent_trace, anyio_backend):
    async with tracekit.run("async", input="Hello"):
        await asyncio.sleep(0)
    assert agents(agent_trace) == ["async"]


def test_another_provider_is_recorded_once_it_is_watched(agent_trace):
    provider, backend = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(backend))
    provider.add_span_processor(BatchSpanProcessor(tracekit.DuckDBSpanExporter("own.duckdb")))
    agent_trace.watch(provider)
    agent_trace.watch(provider)
    chat(provider.get_tracer("app"))
    agent(FIND, tracer_provider=provider)
    provider.shutdown()
    assert [detail.run["has_content"] for detail in agent_trace.runs] == [False, True]
    spans = backend.get_finished_spans()
    assert len(spans) == 5 and not any("Refund order" in str(dict(span.attributes)) for span in spans)


class TestUnderOneSpan:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def span_around_all(cls):
        with TracerProvider().get_tracer("suite").start_as_current_span("suite"):
            yield

    @pytest.mark.parametrize("name", ["first", "second"])
    def test_runs_stay_apart(self, agent_trace, name):
        random.seed(0)
        agent(name=name)
        agent(name=name)
        assert agents(agent_trace) == [name, name]


def test_without_the_fixture_runs_are_stored_as_usual(tmp_path):
    agent(db=tmp_path / "usual.duckdb", tracer_provider=TracerProvider())
    assert tracekit.open(tmp_path / "usual.duckdb").runs()["has_content"].to_list() == [True]
