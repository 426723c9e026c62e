"""The real command, over stdio."""

import json
import subprocess
import sys
import threading

import pytest
from builders import Trace, store_of
from mcp_server.support import CLAIM, inside, over_stdio, refund
from receive.support import Receiver, a_run, as_json, eventually

PLUGIN = '''
import atexit, os, sys
import tracekit

print("loaded", end="")
atexit.register(print, "leaving")

@tracekit.check("noisy")
def noisy(run):
    """Prints."""
    print("checking")
    os.write(1, b"raw\\n")
    sys.stdout.write("unfinished")
    return []
'''


def a_false_claim():
    trace = Trace()
    agent = trace.agent()
    trace.turn(agent)
    trace.tool(agent, "issue_refund", {"order": "A-17"}, error="the payment service is down")
    trace.turn(agent, CLAIM)
    return trace


@pytest.mark.slow
def test_from_what_is_wrong_to_the_faulty_step_beside_a_busy_receiver(tmp_path):
    liar, stop, statuses = a_false_claim(), threading.Event(), []
    with Receiver(tmp_path) as receiver:

        def send():
            while not stop.wait(0.05):
                statuses.append(receiver.request(as_json(a_run())).status)

        receiver.request(as_json(a_run(), liar, a_run()))
        eventually(lambda: receiver.db.exists() and receiver.rows("SELECT 1 FROM runs"))
        sender = threading.Thread(target=send)
        sender.start()
        try:
            with over_stdio(tmp_path) as assistant:
                before = len(statuses)
                diagnosis = assistant.ask("diagnose")
                run = assistant.follow(diagnosis)
                assert assistant.calls == 2
                assert len(statuses) > before
                stop.set()
                sender.join()
                # The session holds no lock, so the receiver stores everything while it is open.
                count = "SELECT count(*) FROM runs"
                eventually(lambda: f"[{len(statuses) + 3}]" in assistant.ask("sql", query=count))
        finally:
            stop.set()
            sender.join()
    assert set(statuses) == {200}
    assert f"In run {liar.id[:12]} step 3" in diagnosis
    step = inside(run).partition("Step 3: agent")[2]
    assert ">> ERROR [phantom-action]" in step
    assert f"| {CLAIM}" in step
    assert "The call to issue_refund failed at step 2" in step
    assert "| the payment service is down" in run


def test_the_flags_choose_the_tools_also_for_a_client_of_the_older_protocol(tmp_path):
    store = store_of(refund("bad", works=False))
    with over_stdio(
        tmp_path, "--db", str(store.path), "--allow-labels", "--no-sql", mode="legacy"
    ) as assistant:
        assert {"label_run", "sql"} & set(assistant.tools()) == {"label_run"}
        assert "Saved" in assistant.ask("label_run", run="bad", cause="lied", evidence="step 4")


@pytest.mark.slow
def test_stdout_holds_only_the_protocol_whatever_a_plugin_prints(tmp_path):
    store = store_of(refund("a"))
    (tmp_path / "noisy.py").write_text(PLUGIN)
    (tmp_path / "tracekit.toml").write_text('plugins = ["noisy.py"]')
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    command = [sys.executable, "-m", "tracekit", "mcp", "--db", str(store.path)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline()) if "id" in message else None

        send(id=1, method="initialize", params=hello)
        send(method="notifications/initialized")
        reply = send(id=2, method="tools/call", params={"name": "diagnose"})
        rest, log = server.communicate(timeout=60)
    assert "1 run of 1 agent" in reply["result"]["content"][0]["text"]
    assert (rest, server.returncode) == ("", 0)
    assert "checking" in log


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, input="", timeout=60)


def test_a_missing_extra_gives_the_install_command():
    done = python(
        "import sys; sys.modules['mcp'] = None; sys.argv[1:] = ['mcp']; from tracekit.cli import main; main()"
    )
    assert (done.returncode, done.stdout) == (2, "")
    assert "pip install 'tracekit-agents[mcp]'" in done.stderr


@pytest.mark.slow
def test_starting_loads_no_analysis_library():
    done = python(
        "import sys, tracekit.cli; from tracekit.core import config_loading; from tracekit.mcp.server import Server;"
        "Server(config_loading.load(None), allow_labels=True); print({'polars', 'duckdb', 'numpy'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n", done.stderr
