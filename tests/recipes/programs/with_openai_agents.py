import contextlib

from agents import Agent, MaxTurnsExceeded, Runner, function_tool
from forecasting import QUESTIONS, TOOLS, book

tools = [*map(function_tool, TOOLS.values()), function_tool(book, needs_approval=True)]
agent = Agent(name="support", model="gpt-4o", tools=tools)
for question in QUESTIONS:
    with contextlib.suppress(MaxTurnsExceeded):
        Runner.run_sync(agent, question, max_turns=3)
