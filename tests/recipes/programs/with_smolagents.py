from forecasting import QUESTIONS, TOOLS
from smolagents import OpenAIModel, ToolCallingAgent, tool

tools = [tool(function) for function in TOOLS.values()]
for question in QUESTIONS:
    ToolCallingAgent(tools, OpenAIModel("gpt-4o"), name="support", max_steps=3).run(question)
