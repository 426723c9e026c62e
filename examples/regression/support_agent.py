"""A small refund agent with a bug, and a scripted model, so that the example needs no key."""

import json

import tracekit

# The bug: the model is told "ok" whatever a tool did. The fix is to set this to True.
PASS_ON_TOOL_ERRORS = False


def find_order(order: int) -> dict:
    """Look up an order."""
    return {"order": order, "total_usd": 40, "email": "buyer@example.com"}


def issue_refund(order: int, amount_usd: int) -> str:
    """Refund an order."""
    raise ConnectionError("the payment service did not answer")


def model(messages):
    """Stands in for a language model: it looks the order up, refunds it and reports what it was told."""
    last = messages[-1]
    if last["role"] == "user":
        digits = "".join(filter(str.isdigit, last["content"]))
        return request("find_order", order=int(digits)) if digits else reply("Which order is it?")
    if last["name"] == "find_order":
        order = json.loads(last["content"])
        return request("issue_refund", order=order["order"], amount_usd=order["total_usd"])
    if last["content"].startswith("Error"):
        return reply("Sorry, I could not refund the order: the payment service is down.")
    return reply("I have refunded the order.")


def reply(text):
    return {"role": "assistant", "content": text}


def request(tool, **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return reply(None) | {"tool_calls": [{"id": f"call-{tool}", "type": "function", "function": function}]}


class SupportAgent:
    def __init__(self, tools=(find_order, issue_refund)):
        self.tools = {tool.__name__: tool for tool in tools}
        self.messages = []

    def send(self, text):
        self.messages.append({"role": "user", "content": text})
        with tracekit.run("support", max_turns=6, tools=self.tools, conversation_id="ticket-81") as run:
            for _ in run.turns():
                with run.turn("scripted", messages=self.messages) as turn:
                    message = model(self.messages)
                    turn.record({"choices": [{"message": message}]})
                self.messages.append(message)
                if "tool_calls" not in message:
                    return message["content"]
                self.messages += [self.use(call) for call in message["tool_calls"]]
        return None

    def use(self, call):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        try:
            with tracekit.tool(name, arguments) as recorded:
                recorded.result = self.tools[name](**arguments)
            content = json.dumps(recorded.result)
        except ConnectionError as error:
            content = f"Error: {error}" if PASS_ON_TOOL_ERRORS else "ok"
        return {"role": "tool", "tool_call_id": call["id"], "name": name, "content": content}


if __name__ == "__main__":
    agent = SupportAgent()
    for message in ("I want my money back.", "It is order 7."):
        print(f"user:  {message}\nagent: {agent.send(message)}")
