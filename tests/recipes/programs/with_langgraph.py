import contextlib

from forecasting import QUESTIONS, TOOLS, book
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

for question in QUESTIONS:
    agent = create_agent(
        ChatOpenAI(model="gpt-4o"),
        [*TOOLS.values(), book],
        name="support",
        middleware=[HumanInTheLoopMiddleware({"book": True})] if "waits" in question else [],
        checkpointer=InMemorySaver(),
    )
    with contextlib.suppress(GraphRecursionError, RuntimeError):
        agent.invoke({"messages": [("user", question)]}, {"recursion_limit": 6, "thread_id": question})
