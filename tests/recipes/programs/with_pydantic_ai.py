import contextlib

from forecasting import QUESTIONS, TOOLS, book
from pydantic_ai import Agent, DeferredToolRequests, Tool, UsageLimitExceeded, UsageLimits

tools = [*TOOLS.values(), Tool(book, requires_approval=True)]
agent = Agent("openai-chat:gpt-4o", name="support", tools=tools, output_type=[str, DeferredToolRequests])
for question in QUESTIONS:
    with contextlib.suppress(UsageLimitExceeded, RuntimeError):
        agent.run_sync(question, usage_limits=UsageLimits(request_limit=3))
