from forecasting import DEFINITIONS, QUESTIONS, follow
from openai import OpenAI
from opentelemetry import trace

client = OpenAI()
for question in QUESTIONS:
    messages = [{"role": "user", "content": question}]
    with trace.get_tracer("app").start_as_current_span("support"):
        for _ in range(3):
            reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=DEFINITIONS)
            if not follow(messages, reply):
                break
