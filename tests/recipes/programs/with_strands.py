from forecasting import QUESTIONS, TOOLS
from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel


@tool(context=True)
def book(tool_context: ToolContext, city: str) -> str:
    """Book a trip. A person must approve."""
    return tool_context.interrupt("approval", reason=city)


tools = [*map(tool, TOOLS.values()), book]
for question in QUESTIONS:
    Agent(OpenAIModel(model_id="gpt-4o"), name="support", tools=tools)(question, limits={"turns": 3})
