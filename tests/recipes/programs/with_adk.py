import asyncio
import contextlib

from forecasting import QUESTIONS, TOOLS, book
from google.adk.agents import Agent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool


async def main():
    tools = [*TOOLS.values(), FunctionTool(book, require_confirmation=True)]
    runner = InMemoryRunner(Agent(name="support", model=LiteLlm("openai/gpt-4o"), tools=tools))
    for question in QUESTIONS:
        with contextlib.suppress(LlmCallsLimitExceededError, RuntimeError):
            await runner.run_debug(question, session_id=question, run_config=RunConfig(max_llm_calls=3))


asyncio.run(main())
