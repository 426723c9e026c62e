import subprocess
import sys
from pathlib import Path

import pytest
from docs.pages import ROOT, blocks

pytestmark = pytest.mark.slow


def test_the_example_goes_from_an_incident_to_a_passing_test(run_pytest):
    command = [sys.executable, ROOT / "examples/regression/walkthrough.py", "example"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    before, _, after = done.stdout.partition("4. Fix the agent")
    assert ">> │  I have refunded the order." in before and "1 failed" in before
    assert "1 passed" in after


def test_the_tests_in_the_docs_pass_on_the_examples_agent(run_pytest):
    agent = (ROOT / "examples/regression/support_agent.py").read_text("utf-8")
    Path("support_agent.py").write_text(agent.replace("ERRORS = False", "ERRORS = True"), "utf-8")
    code = "\n".join(block.code for block in blocks("python", "testing.md"))
    assert f"{code.count('def test_')} passed" in run_pytest(code=code)
