import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from forecasting import QUESTIONS, TOOLS


async def main():
    client = OpenAIChatCompletionClient(model="gpt-4o")
    for question in QUESTIONS:
        agent = AssistantAgent("support", client, tools=list(TOOLS.values()), max_tool_iterations=3)
        await agent.run(task=question)


asyncio.run(main())
