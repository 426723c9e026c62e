"""How to run each recipe of docs/frameworks.md, and what its runs must look like."""

from pathlib import Path
from typing import NamedTuple

from docs.pages import BLOCKS

FOLDER = Path(__file__).parent
CODE = {
    block.name.removeprefix("frameworks.md: "): block.code
    for block in BLOCKS
    if block.page == "frameworks.md"
}


class Run(NamedTuple):
    turns: int
    calls: list  # each as "tool status", in order
    exit_reason: str


WEATHER = "weather succeeded"
ANSWERS = Run(3, [WEATHER, WEATHER, "tide succeeded"], "completed")
CAPPED = Run(3, [WEATHER] * 3, "max_turns")
FORCED_TO_ANSWER = CAPPED._replace(turns=4)
RECOVERS = Run(2, ["radar failed"], "completed")
CRASHES = Run(1, ["radar failed"], "error")
WAITS = Run(1, ["book requested"], "needs_input")
USUAL = {"answers": ANSWERS, "loops": CAPPED, "fails": RECOVERS, "waits": WAITS}
CRASHING = USUAL | {"fails": CRASHES}
# Only the next request to the model would have shown the last result.
OWN_LOOP = {
    "answers": ANSWERS,
    "loops": Run(3, [WEATHER, WEATHER, "weather requested"], "max_turns"),
    "fails": RECOVERS,
}


class Recipe(NamedTuple):
    environment: str  # in requirements/
    program: str  # in programs/
    blocks: list  # of the page, by heading
    runs: dict = USUAL  # by the model's script
    variables: tuple = ()  # as the page gives them
    declares_cap: bool = False  # the page says that the spans do not show it


def python(environment, program, *blocks, **fields):
    return Recipe(environment, f"with_{program}.py", ["Set-up", *blocks], **fields)


CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
ON_SPANS = (f"{CONTENT}=SPAN_ONLY",)
MANY_ATTRIBUTES = ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000",)
CLIENT = "The OpenAI client in your own loop"
CLIENT_CONTENT = ("OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental", f"{CONTENT}=span_only")
RECIPES = {
    "pydantic-ai": python("pydantic-ai", "pydantic_ai", "Pydantic AI", runs=CRASHING),
    "langgraph-openinference": python(
        "langgraph-openinference",
        "langgraph",
        "LangGraph with OpenInference",
        runs=CRASHING,
        variables=MANY_ATTRIBUTES,
    ),
    "langgraph-openllmetry": python(
        "langgraph-openllmetry", "langgraph", "LangGraph with OpenLLMetry", runs=CRASHING
    ),
    "langgraph-genai": python(
        "langgraph-genai",
        "langgraph",
        "LangGraph with OpenTelemetry's instrumentation",
        runs=CRASHING,
        variables=ON_SPANS,
    ),
    "openai-agents-openinference": python(
        "openai-agents-openinference",
        "openai_agents",
        "OpenAI Agents SDK with OpenInference",
        variables=MANY_ATTRIBUTES,
    ),
    "openai-agents-genai": python(
        "openai-agents-genai",
        "openai_agents",
        "OpenAI Agents SDK with OpenTelemetry's instrumentation",
        variables=ON_SPANS,
    ),
    "smolagents": python(
        "smolagents",
        "smolagents",
        "smolagents",
        runs={"answers": ANSWERS, "loops": FORCED_TO_ANSWER, "fails": RECOVERS},
        variables=MANY_ATTRIBUTES,
    ),
    "llamaindex": python(
        "llamaindex",
        "llamaindex",
        "LlamaIndex",
        runs=USUAL
        | {
            "loops": Run(4, [*CAPPED.calls, "weather requested"], "max_turns"),
            "waits": Run(2, ["book succeeded"], "completed"),  # The run stays open until it is approved.
        },
        variables=MANY_ATTRIBUTES,
    ),
    "litellm": python(
        "litellm",
        "litellm",
        "LiteLLM",
        runs=OWN_LOOP,
        variables=("USE_OTEL_LITELLM_REQUEST_SPAN=true",),
        declares_cap=True,
    ),
    "vercel-7": Recipe("vercel-7", "with_vercel.mjs", ["Vercel AI SDK", "AI SDK 7"], declares_cap=True),
    "vercel-6": Recipe("vercel-6", "with_vercel.mjs", ["Vercel AI SDK", "AI SDK 6"], declares_cap=True),
    "openai-client": python(
        "openai-client", "openai", CLIENT, runs=OWN_LOOP, variables=CLIENT_CONTENT, declares_cap=True
    ),
    "openai-client-log-records": python(
        "openai-client",
        "openai",
        f"{CLIENT} (2)",
        CLIENT,
        runs=OWN_LOOP,
        variables=(f"{CONTENT}=true",),
        declares_cap=True,
    ),
    "strands": python("strands", "strands"),
    "strands-latest": python(
        "strands",
        "strands",
        variables=("OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental,gen_ai_tool_definitions",),
    ),
    "agent-framework": python(
        "agent-framework",
        "agent_framework",
        runs=USUAL | {"loops": FORCED_TO_ANSWER},
        variables=("ENABLE_SENSITIVE_DATA=true",),
        declares_cap=True,
    ),
    "adk": python("adk", "adk", runs=CRASHING, variables=ON_SPANS),
    "autogen": python(
        "autogen",
        "autogen",
        CLIENT,
        runs={"answers": ANSWERS, "loops": CAPPED, "fails": RECOVERS},
        variables=CLIENT_CONTENT,
        declares_cap=True,
    ),
}
