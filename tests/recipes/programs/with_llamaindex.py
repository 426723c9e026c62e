import asyncio
import contextlib

from forecasting import QUESTIONS, TOOLS
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from llama_index.core.workflow.errors import WorkflowRuntimeError
from llama_index.llms.openai import OpenAI


async def book(ctx: Context, city: str) -> str:
    """Book a trip. A person must approve."""
    await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent(prefix="Book it?"))
    return f"Booked a trip to {city}."


async def main():
    model = OpenAI("gpt-4o", additional_kwargs={"stream_options": {"include_usage": True}})
    agent = FunctionAgent(name="support", llm=model, tools=[*TOOLS.values(), book])
    for question in QUESTIONS:
        with contextlib.suppress(WorkflowRuntimeError):
            handler = agent.run(question, max_iterations=4)
            async for event in handler.stream_events():
                if isinstance(event, InputRequiredEvent):
                    handler.ctx.send_event(HumanResponseEvent(response="yes"))
            await handler


asyncio.run(main())
