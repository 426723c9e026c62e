import asyncio

from agent_framework import Agent, tool
from agent_framework.openai import OpenAIChatCompletionClient
from forecasting import QUESTIONS, TOOLS, book


async def main():
    client = OpenAIChatCompletionClient(model="gpt-4o")
    client.function_invocation_configuration["max_iterations"] = 3
    tools = [*TOOLS.values(), tool(book, approval_mode="always_require")]
    for question in QUESTIONS:
        await Agent(client, name="support", tools=tools).run(question)


asyncio.run(main())
