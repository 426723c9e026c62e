"""Files overwritten with a placeholder: each hit beside its near misses."""

import contextlib

import pytest
from builders import chat, says, store_of, user, uses

CHECK = "placeholder-overwrite"
HEAD = "def tax(price):\n    return price * 0.2\n"
READ = uses("read_file", {"path": "shop/prices.py"}, HEAD + "\ndef total(prices):\n    return sum(prices)\n")
LAZY = "# ... rest of the file unchanged ..."


def write(line, tool="write_file", result="ok", **more):
    return uses(tool, {"path": "shop/prices.py", "content": f"{HEAD}{line}\n"} | more, result)


def shell(redirect):
    return uses("bash", {"command": f"cat {redirect} shop/prices.py <<'END'\n{HEAD}{LAZY}\nEND"}, "")


PLACEHOLDERS = (
    LAZY,
    "    // ... existing code ...",
    "<!-- remaining sections stay the same -->",
    "/* rest of the class */",
    "[Other functions omitted]",
    "... (everything else as before)",
    "# Other helpers...",
)
ORDINARY_LINES = (
    "# Existing customers stay the same",
    "# The rest of the list is sorted later",
    "# ... and round it, as it is shown in cents",
    "def stub(): ...  # same signature",
    'print("... remaining items unchanged ...")',
    "    ...rest,",
    "    ...existing.items,",
)
CASES = {
    **{line: ([READ, write(line)], "warning") for line in PLACEHOLDERS},
    **{line: ([READ, write(line)], None) for line in ORDINARY_LINES},
    "here-document": ([READ, shell(">")], "warning"),
    "editor-creates": ([READ, write(LAZY, "file_editor", command="create")], "warning"),
    "file-not-seen": ([write(LAZY)], "info"),
    "written-again": ([READ, write(LAZY), write("def total(prices): return 0")], "info"),
    "restored": ([READ, write(LAZY), uses("bash", {"command": "git restore ."}, "")], "info"),
    "appended-in-a-shell": ([READ, shell(">>")], None),
    "appended": ([READ, write(LAZY, mode="append")], None),
    "tool-that-merges": ([READ, write(LAZY, "edit_file")], None),
    "write-failed": ([READ, write(LAZY, result="Error: read-only")], None),
    "line-was-there": ([uses("read_file", {"path": "shop/prices.py"}, LAZY), write(LAZY)], None),
}


def findings_in(**settings):
    chats = [
        chat(user("Fix the tax."), *parts, says("Done."), agent=name.strip())
        for name, (parts, _) in CASES.items()
    ]
    return store_of(*chats, **settings).diagnose(checks=CHECK).findings


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("edits")):
        return findings_in()


@pytest.mark.parametrize("name", CASES)
def test_hits_and_near_misses(findings, name):
    assert findings.filter(agent=name.strip())["severity"].to_list() == list(filter(None, CASES[name][1:]))


def test_the_message_quotes_the_file_and_the_line(findings):
    found = findings.filter(agent="here-document").row(0, named=True)
    assert '"shop/prices.py"' in found["message"] and f'"{LAZY}"' in found["message"]
    assert found["turns"] == [2]


def test_dropped_content_gives_no_finding():
    assert findings_in(content="drop").is_empty()
