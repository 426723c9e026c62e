"""Real agent frameworks on scripted models, through the exporter. Each turn uses 50 and 5 tokens."""

import contextlib
import itertools

import pytest
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from record.support import rows

import tracekit

pytestmark = pytest.mark.slow

TOTALS = "SELECT turns, tool_sequence, tool_errors, input_tokens, output_tokens, exit_reason FROM runs"
CASES = [
    pytest.param(["weather", "weather", None], (3, ["weather"] * 2, 0, 150, 15, "completed"), id="answers"),
    pytest.param(["weather"] * 9, (3, ["weather"] * 3, 0, 150, 15, "max_turns"), id="hits-its-cap"),
]


def weather(city: str) -> str:
    """Today's weather in a city."""
    return f"Sunny in {city}."


@pytest.fixture(autouse=True)
def exporter(fresh_recording, provider):
    provider.add_span_processor(BatchSpanProcessor(tracekit.DuckDBSpanExporter()))


@pytest.mark.parametrize(("script", "expected"), CASES)
def test_pydantic_ai(script, expected, provider):
    from pydantic_ai import Agent, UsageLimitExceeded, UsageLimits
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.usage import RequestUsage

    steps = enumerate(script)

    def model(messages, info):
        number, tool = next(steps)
        part = ToolCallPart(tool, {"city": f"city {number}"}) if tool else TextPart("It is sunny.")
        return ModelResponse([part], usage=RequestUsage(input_tokens=50, output_tokens=5))

    agent = Agent(FunctionModel(model), name="forecaster", tools=[weather])
    agent.instrument = InstrumentationSettings(tracer_provider=provider)
    with contextlib.suppress(UsageLimitExceeded):
        agent.run_sync("How is the weather?", usage_limits=UsageLimits(request_limit=3))
    provider.shutdown()
    assert rows(TOTALS) == [expected]
    assert rows("SELECT agent FROM runs") == [("forecaster",)]


@pytest.mark.parametrize(("script", "expected"), CASES)
def test_langgraph_with_openinference(script, expected, provider):
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langgraph.errors import GraphRecursionError
    from openinference.instrumentation.langchain import LangChainInstrumentor

    numbers = itertools.count()

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            number = next(numbers)
            call = {"name": script[number], "args": {"city": f"city {number}"}, "id": f"c{number}"}
            message = AIMessage("", tool_calls=[call]) if script[number] else AIMessage("It is sunny.")
            message.usage_metadata = {"input_tokens": 50, "output_tokens": 5, "total_tokens": 55}
            return ChatResult(generations=[ChatGeneration(message=message)])

    instrumentor = LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    try:
        agent = create_agent(Scripted(), [weather], name="forecaster")
        with contextlib.suppress(GraphRecursionError):
            agent.invoke({"messages": [("user", "How is the weather?")]}, {"recursion_limit": 6})
    finally:
        instrumentor.uninstrument()
    provider.shutdown()
    assert rows(TOTALS) == [expected]
    assert rows("SELECT agent FROM runs") == [("forecaster",)]
