import asyncio

import litellm
from forecasting import DEFINITIONS, QUESTIONS, follow
from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER
from opentelemetry import trace


async def main():
    for question in QUESTIONS:
        messages = [{"role": "user", "content": question}]
        with trace.get_tracer("app").start_as_current_span("support"):
            for turn in range(3):
                request = {"model": "openai/gpt-4o", "messages": messages, "tools": DEFINITIONS}
                reply = litellm.completion(**request) if turn == 1 else await litellm.acompletion(**request)
                if not follow(messages, reply):
                    break
    await asyncio.sleep(0)
    await GLOBAL_LOGGING_WORKER.flush()


asyncio.run(main())
