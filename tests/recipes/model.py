"""A scripted model behind OpenAI's Chat Completions and Responses APIs. Each turn uses 100 and 10 tokens."""

import contextlib
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "It is sunny."
# The tools that each turn asks for, by the name that the question gives. After the last, the model answers.
SCRIPTS = {
    "answers": [["weather"], ["weather", "tide"]],
    "loops": [["weather"]] * 20,
    "fails": [["radar"]],
    "waits": [["book"]],
}


def _calls(request, turns):
    """The next turn's tool calls, as (id, name, arguments)."""
    question, script = re.search(r"script:(\w+)", json.dumps(request)).group(0, 1)
    turn = turns[question]
    turns[question] += 1
    names = SCRIPTS[script][turn] if turn < len(SCRIPTS[script]) else []
    if request.get("tool_choice") == "none" or not request.get("tools"):
        return []
    if not names and '"final_answer"' in json.dumps(request["tools"]):
        return [(f"call_{script}_{turn}", "final_answer", json.dumps({"answer": ANSWER}))]
    return [(f"call_{script}_{turn}_{name}", name, json.dumps({"city": f"city {turn}"})) for name in names]


def _completion(head, calls, is_stream):
    message = {"role": "assistant", "content": None if calls else ANSWER}
    if calls:
        message["tool_calls"] = [
            {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for index, (id, name, arguments) in enumerate(calls)
        ]
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}
    if not is_stream:
        return json.dumps(
            head | usage | {"object": "chat.completion", "choices": [end | {"message": message}]}
        )
    deltas = [message | {"tool_calls": [call]} for call in message.get("tool_calls", ())] or [message]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks += [{"choices": [end | {"delta": {}}]}, usage | {"choices": []}]
    events = [json.dumps(head | chunk | {"object": "chat.completion.chunk"}) for chunk in chunks]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"])


def _response(head, calls):
    output = [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments}
        for id, name, arguments in calls
    ]
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    answer = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    usage = {
        "input_tokens": 100,
        "output_tokens": 10,
        "total_tokens": 110,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    settings = {
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "created_at": head["created"],
    }
    body = {"object": "response", "status": "completed", "output": output or [answer], "usage": usage}
    return json.dumps(head | settings | body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        calls, is_stream = _calls(request, self.server.turns), request.get("stream")
        head = {
            "id": f"reply_{self.server.turns.total()}",
            "created": 1_780_000_000,
            "model": request["model"],
        }
        is_responses = self.path.endswith("/responses")
        body = (_response(head, calls) if is_responses else _completion(head, calls, is_stream)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *parts):
        pass


@contextlib.contextmanager
def scripted_model():
    """Yields the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.turns = Counter()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
