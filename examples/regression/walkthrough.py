"""From an incident to a failing test, a fix and a passing test. It needs pytest, and no key or network.

    python examples/regression/walkthrough.py [FOLDER]

It works on a copy of support_agent.py: in FOLDER, to look at afterwards, or else in a temporary one.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HOOK = """\
    from support_agent import SupportAgent, find_order, issue_refund

    agent = SupportAgent(tools=[case.tool(find_order), case.tool(issue_refund)])
    for message in case.messages:
        agent.send(message)
"""


def main(folder):
    def run(command, status=0, quiet=False):
        done = subprocess.run(
            [sys.executable, "-m", *command.split()], cwd=folder, capture_output=True, encoding="utf-8"
        )
        if not quiet:
            print(f"$ python -m {command}\n{done.stdout}")
        if done.returncode != status:
            sys.exit(f"{command} exited with {done.returncode}, not {status}.\n{done.stderr}")
        return done.stdout

    def edit(name, old, new):
        path = folder / name
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")

    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        sys.exit(f"{folder} is not empty.")
    shutil.copy(Path(__file__).with_name("support_agent.py"), folder)

    print("1. The incident: the refund fails, and the agent says that it went through.\n")
    run("support_agent")
    run_id = json.loads(run("tracekit diagnose --json", quiet=True))["findings"][0]["run_id"]

    print("2. Turn the run into a test, and fill in the function that calls the agent.\n")
    run(f"tracekit case {run_id[:12]} -o test_refund.py")
    edit("test_refund.py", "    raise NotImplementedError\n", HOOK)

    print("3. The test fails, and marks the step.\n")
    run("pytest -q --tb=short test_refund.py", status=1)

    print("4. Fix the agent: pass a tool's error on to the model. Now the test passes.\n")
    edit("support_agent.py", "PASS_ON_TOOL_ERRORS = False", "PASS_ON_TOOL_ERRORS = True")
    run("pytest -q --tb=short test_refund.py")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary))
