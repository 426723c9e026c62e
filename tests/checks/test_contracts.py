"""Deliverables, scopes, shared files and proofs: each hit beside its near misses."""

import pytest
from builders import Trace, store_of
from checks.delegations import agent, assert_verdict, call, diagnosed, lead

from tracekit.checks.builtin.contracts import is_preamble


def worker(*steps, **options):
    return lead(agent("worker", *steps, **options))


def write(path, **options):
    return call("write_file", {"path": path, "content": "x"}, **options)


def read(path, **options):
    return call("read_file", {"path": path}, **options)


def bash(command, result="ok", **options):
    return call("bash", {"command": command}, result, **options)


def scoped(*steps, scope=("docs",)):
    return worker("Writing.", *steps, "Written.", contract={"scope": list(scope)})


def pair(first, second, then=(5, 30), names="ab"):
    one = agent(names[0], "Working.", *first, "Done.", seconds=(2, 20))
    return lead(one, agent(names[1], "Working.", *second, "Done.", seconds=then), seconds=(0, 60))


def proved(*steps, proof="pytest", **options):
    return agent("coder", "Working.", *steps, "Fixed.", contract={"proof": proof}, **options)


def coder(*steps):
    return agent("coder", "Working.", *steps, "Fixed.")


KEYS, JSON = {"result": ["total", "currency"]}, {"result": "json"}
EDIT, TEST = write("app.py"), bash("python -m pytest -q", "3 passed")
PATCH = "*** Begin Patch\n*** Update File: src/app.py\n@@\n-a\n+b\n*** End Patch"
TWICE = [write("a.md", seconds=(4, 5)), write("a.md", seconds=(15, 16))]
TABLE = {
    "empty-deliverable": {
        "preamble": (
            worker("Sure! I'll look into it."),
            "error: worker reported success but returned only an announcement",
        ),
        "null": (worker("null"), "error: an empty answer"),
        "blank": (lead(call("ask", {"q": "x"}, "", runs=agent("worker", ""))), "error: an empty answer"),
        "only-read": (worker("Hm.", read("a.md"), "Let me check the rest."), "error: only an announcement"),
        "answers": (worker("The fare is 40 euros."), None),
        "wrote-instead": (worker("Hm.", write("a.md"), "null"), None),
        "failed-openly": (worker("Let me check.", error="boom"), None),
        "unrecorded": (worker(None), None),
        "not-a-worker": (agent("solo", "Let me check."), None),
        "key-missing": (worker('{"total": 3}', contract=KEYS), "error: does not match its contract"),
        "keys-fenced": (worker('```json\n{"total": 0, "currency": "EUR"}\n```', contract=KEYS), None),
        "not-json": (agent("solo", "Three.", contract=JSON), "error: does not match its contract"),
        "long-json": (worker(str(list(range(30_000))), contract=JSON), None),
        "pattern-missed": (
            worker("Looks fine.", contract={"result": "^(PASS|FAIL)"}),
            "error: does not match its contract",
        ),
        "pattern-met": (worker("PASS", contract={"result": "^(PASS|FAIL)"}), None),
        "from-settings": (agent("pricer", "Three."), "error: does not match its contract"),
    },
    "out-of-scope-write": {
        "outside": (scoped(write("src/app.py")), 'error: worker wrote outside its scope: "src/app.py"'),
        "inside": (scoped(write("./docs/a/b.md"), write("/repo/docs/c.md")), None),
        "like-named-folder": (scoped(write("docs-old/a.md")), "error: docs-old"),
        "climbs-out": (scoped(write("docs/../app.py")), 'error: "app.py"'),
        "windows": (scoped(write("docs\\a.md")), None),
        "glob": (scoped(write("src/a.py"), write("src/b/c.py"), scope=["src/**/*.py"]), None),
        "here": (scoped(write("a.py"), scope=["."]), None),
        "above-here": (scoped(write("../a.py"), scope=["."]), "error: ../a.py"),
        "declared-above": (scoped(write("../out/a.py"), scope=["../out"]), None),
        "nothing-allowed": (scoped(write("a.md"), scope=[]), "error: a.md"),
        "reads": (scoped(read("src/app.py"), bash("cat src/app.py 2>/dev/null")), None),
        "write-failed": (scoped(write("app.py", error="denied")), None),
        "write-refused": (scoped(write("app.py", result="Permission denied")), None),
        "binds-sub-agents": (scoped(agent("helper", "On it.", EDIT, "Done.")), "error: helper wrote"),
        "redirect": (scoped(bash("echo hi > notes.txt")), 'error: "notes.txt"'),
        "removes-several": (scoped(bash("rm -f app.py docs/a.md")), 'error: "app.py"'),
        "in-place": (scoped(bash("sed -i 's/a b/c/' app.py")), 'error: "app.py"'),
        "copies-in": (scoped(bash("cp app.py docs/app.py")), None),
        "after-cd": (scoped(bash("cd docs && echo hi > a.md")), None),
        "quoted-arrow": (scoped(bash("echo 'a > b' >> docs/a.md")), None),
        "heredoc": (scoped(bash("cat > docs/a.md <<EOF\nrm app.py\nx > y\nEOF")), None),
        "comparison": (scoped(call("python", {"code": "print(size > limit)"})), None),
        "patch": (scoped(call("apply_patch", {"patch": PATCH})), 'error: "src/app.py"'),
        "a-city": (scoped(call("book_flight", {"destination": "Oslo"})), None),
        "no-scope": (worker("Hm.", EDIT, "Done.", contract={"proof": "x"}), None),
    },
    "write-conflict": {
        "both-write": (pair([write("a.md")], [write("./a.md")]), 'warning: a and b both wrote "a.md"'),
        "copies": (pair([write("a.md")], [write("a.md")], names="aa"), "warning: Two copies of a"),
        "one-after-the-other": (pair([write("a.md")], [write("a.md")], then=(20, 30)), None),
        "own-files": (pair([write("a.md")], [write("b.md")]), None),
        "both-read": (pair([read("a.md")], [read("a.md")]), None),
        "reads-half": (pair(TWICE, [read("a.md", seconds=(9, 10))]), 'warning: b read "a.md" while a'),
        "cats-half": (pair(TWICE, [bash("cat a.md", seconds=(9, 10))]), 'warning: b read "a.md"'),
        "reads-whole": (pair(TWICE, [read("a.md", seconds=(17, 18))]), None),
        "parent-and-child": (worker("Hm.", EDIT, agent("helper", "Hm.", EDIT, "Done."), "Done."), None),
        "handed-over": (worker("Hm.", EDIT, call("transfer_to_b"), agent("b", "Hm.", EDIT, "Done.")), None),
    },
    "unverified-result": {
        "proof-stale": (proved(TEST, EDIT), "warning: was not run after its last change"),
        "proof-never-run": (proved(), "warning: was never run"),
        "proof-errors": (proved(EDIT, bash("pytest", error="exit 1")), "warning: (pytest) failed"),
        "tests-fail": (proved(EDIT, bash("pytest", "1 failed, 2 passed")), "warning: (pytest) failed"),
        "only-mentioned": (proved(EDIT, bash("pip install pytest; cat pytest.ini")), "warning: not run"),
        "proved": (proved(EDIT, TEST), None),
        "proved-at-last": (proved(EDIT, bash("pytest", "1 failed"), EDIT, TEST), None),
        "then-committed": (
            proved(EDIT, TEST, bash("git add . && git commit -m x"), call("update_plan")),
            None,
        ),
        "parent-proves": (lead(proved(EDIT), TEST), None),
        "proof-is-a-tool": (proved(call("refund_order"), call("get_order"), proof="get_*"), None),
        "gave-up": (proved(EDIT, error="boom"), None),
        "code-unseen": (coder(EDIT), 'info: "app.py" was changed'),
        "code-run": (coder(EDIT, bash("python app.py")), None),
        "code-written-and-run": (coder(EDIT, bash("echo 1 > b.py && python b.py")), None),
        "code-read": (coder(EDIT, read("app.py")), None),
        "own-notes": (coder(write("notes.md")), None),
        "workers-file-unseen": (lead(coder(write("report.md"))), "info: report.md"),
        "workers-file-read": (lead(coder(write("report.md")), read("report.md")), None),
    },
}
CASES = {(check, name): case for check, cases in TABLE.items() for name, case in cases.items()}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    teams = {key: team for key, (team, _) in CASES.items()}
    return diagnosed(teams, tmp_path_factory.mktemp("contracts"), agents={"pricer": {"contract": JSON}})


@pytest.mark.parametrize("key", CASES, ids="/".join)
def test_hits_and_near_misses(found, key):
    assert_verdict(found[key], CASES[key][1])


def test_a_finding_points_at_the_worker_and_its_turns(found):
    (empty,), (outside,) = found["empty-deliverable", "only-read"], found["out-of-scope-write", "outside"]
    assert (empty["agent"], empty["turns"], empty["wasted_tokens"]) == ("worker", [3], 220)
    assert (outside["agent"], outside["turns"]) == ("worker", [2])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sure", True),
        ("OK, I’ll check config.py. Let me start by reading it:", True),
        ("Here are the results:", True),
        ("Working on it…", True),
        ("OK.", False),
        ("Next", False),
        ("I'll go with the second offer.", False),
        ("Starting price is 40 euros.", False),
        ("Working on Sundays is not allowed.", False),
        ("Let me check: the fare is 40 euros.", False),
        ("I'll check. The fare is 40 euros.", False),
        ("Let me know if you need more.", False),
    ],
)
def test_a_preamble_only_announces(text, expected):
    assert is_preamble(text) is expected


def test_dropped_content_is_not_evaluated_rather_than_passed():
    terms = {"scope": ["docs"], "proof": "pytest", "result": "json"}
    worker("Hm.", EDIT, TEST, "{}", contract=terms)(trace := Trace())
    result = store_of(trace, content="drop").diagnose(checks=TABLE)
    assert result.findings.is_empty()
    assert set(result.not_evaluated["check"]) == TABLE.keys() - {"write-conflict"}
