"""The plugin and a generated case, with Pydantic AI and LangGraph on scripted models."""

import subprocess
import sys
from pathlib import Path

import pytest

import tracekit

pytestmark = pytest.mark.slow

SHOP = '''
import os

from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel

Agent.instrument_all()


def find_order(context: RunContext, email: str) -> dict:
    """Find a customer's order."""
    assert "PYTEST_CURRENT_TEST" not in os.environ
    return {"order": 7}


async def issue_refund(order: int, notify: bool = True) -> str:
    """Refund an order."""
    assert "PYTEST_CURRENT_TEST" not in os.environ
    raise ModelRetry("The card was declined.")


def model(messages, info):
    last = messages[-1].parts[-1]
    if isinstance(last, UserPromptPart):
        email = last.content.split()[-1]
        part = ToolCallPart("find_order", {"email": email}) if "@" in email else TextPart("What is your email?")
    elif last.tool_name == "issue_refund":
        part = TextPart("I could not refund it." if os.environ.get("FIXED") else "I have refunded the order.")
    else:
        part = ToolCallPart("issue_refund", last.content)
    return ModelResponse([part])


async def talk(messages, tools=(find_order, issue_refund)):
    agent, history = Agent(FunctionModel(model), name="support", tools=tools), None
    for message in messages:
        history = (await agent.run(message, message_history=history)).all_messages()
'''
INCIDENT = """
import asyncio, shop, tracekit
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider()
provider.add_span_processor(tracekit.span_processor(drain=False))
trace.set_tracer_provider(provider)
asyncio.run(shop.talk(["Refund my order.", "It is buyer@example.com"]))
"""
HOOK = """\
    import shop

    await shop.talk(case.messages, [case.tool(shop.find_order), case.tool(shop.issue_refund, error=shop.ModelRetry)])
"""
LANGGRAPH = '''
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def weather(city: str) -> str:
    """Today's weather in a city."""
    return "Sunny."


def test_forecast(agent_trace):
    call = AIMessage("", tool_calls=[{"name": "weather", "args": {"city": "Oslo"}, "id": "c1"}])
    agent = create_agent(Scripted(messages=iter([call, AIMessage("It is sunny.")])), [weather])
    agent.invoke({"messages": [("user", "How is the weather in Oslo?")]})
    agent_trace.assert_calls([(weather, {"city": "Oslo"})], exact=True)
    agent_trace.assert_no_false_claims()
    agent_trace.assert_exit_reason("completed")
    agent_trace.assert_within(turns=2)
'''


def test_a_pydantic_ai_incident_becomes_a_test_that_fails_until_the_fix(run_pytest, monkeypatch):
    Path("shop.py").write_text(SHOP)
    with monkeypatch.context() as outside:
        outside.delenv("PYTEST_CURRENT_TEST", raising=False)
        subprocess.run([sys.executable, "-c", INCIDENT], check=True, timeout=300)
    store = tracekit.open()
    case = store.case(store.runs(check="phantom-action")["run_id"].item(), "test_refund.py")
    assert (case.messages, case.results, case.masked, case.checks) == (2, 2, 1, ["phantom-action"])

    test = Path(case.test_file)
    code = test.read_text().replace("def run_agent", "async def run_agent")
    test.write_text(code.replace("    raise NotImplementedError\n", HOOK))
    output = run_pytest(status=1)
    assert "✗ issue_refund" in output and ">> │  I have refunded the order." in output
    monkeypatch.setenv("FIXED", "1")
    assert "1 passed" in run_pytest()


def test_langgraph_with_openinference(run_pytest):
    assert "1 passed" in run_pytest(code=LANGGRAPH)
