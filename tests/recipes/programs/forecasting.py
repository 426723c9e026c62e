"""What the programs in this folder share. Each follows a recipe's lines, and allows its agent three turns."""

import json
import sys

QUESTIONS = [f"How is the weather? script:{script}" for script in sys.argv[1:]]


def weather(city: str) -> str:
    """Today's weather.

    Args:
        city: Where.
    """
    return f"Sunny in {city}."


def tide(city: str) -> str:
    """Today's tide.

    Args:
        city: Where.
    """
    return f"High water in {city} at noon."


def radar(city: str) -> str:
    """The rain radar.

    Args:
        city: Where.
    """
    raise RuntimeError("the dish is frozen")


def book(city: str) -> str:
    """Book a trip. A person must approve.

    Args:
        city: Where.
    """
    return f"Booked a trip to {city}."


TOOLS = {tool.__name__: tool for tool in (weather, tide, radar)}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
DEFINITIONS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]


def follow(messages, reply):
    """One step of a hand-written loop: add the reply and its tools' results. False if it was the answer."""
    message = reply.choices[0].message
    messages.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or ():
        try:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
        except RuntimeError as error:
            result = f"Error: {error}"
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return bool(message.tool_calls)
