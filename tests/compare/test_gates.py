"""`--fail-on` and `--min-runs`, through the command and from Python."""

import contextlib
import functools
import json
from pathlib import Path

import pytest
from builders import Trace, chat, cli, says, store_of, user, uses, write_lines
from compare import simulate_tolerance
from jsonschema import validate

import tracekit
from tracekit import TracekitError

SCHEMA = json.loads((Path(__file__).parents[2] / "schemas/compare.schema.json").read_bytes())
STRICT = ("--fail-on", "new-errors", "--fail-on", "broken-tasks")
REFUND = ("issue_refund", "I have refunded the order.")
EMAIL = ("send_email", "I have sent the email.")


def shop(variant, lies=(), about=REFUND, tasks=range(30), trials=3, success=None, **fields):
    """A scripted agent. On the tasks in `lies` its tool fails, and it says that it went well."""
    for task in tasks:
        tool, claim = about if task in lies else REFUND
        for trial in range(trials):
            call = uses(tool, {"order": task}, "Error: declined" if task in lies else "ok")
            labels = {"agent": "support", "variant": variant, "task_id": f"t{task}", "trial": trial}
            labels["success"] = success(task, trial) if success else task not in lies
            yield chat(user(f"See to order {task}"), call, says(claim), **labels | fields)


def traced(variant, tasks=range(10), tokens=1000, text="It is short.", tools=True, helper=False, **labels):
    for task in tasks:
        trace = Trace()
        own = {"variant": variant, "task_id": f"t{task}", "success": True} | labels
        root = trace.agent(attributes={f"tracekit.{key}": value for key, value in own.items()})
        if tools:
            trace.tool(root, "read", *([{"task": task}, "The text."] if text else []))
        if helper:
            trace.turn(trace.agent("critic", root), "That holds up well, as far as I can see.", (0, 0))
        trace.turn(root, text, (tokens, 0))
        yield trace


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    few = {"tasks": range(10), "trials": 1}
    with contextlib.chdir(tmp_path_factory.mktemp("gates")):
        chats = [
            *shop("base"),
            *shop("liar", lies=range(3)),
            *shop("ungraded", success=lambda task, _: True if task < 5 else None),
            *shop("half", success=lambda task, _: True if task < 15 else None),
            *shop("flaky", success=lambda task, trial: task > 2 or trial == 0),
            *shop("small", **few),
            *shop("few-measured", tasks=range(2, 10), trials=1),
            *shop("one-lie", lies=[0], **few),
            *shop("more-lies", lies=[1, 2], **few),
            *shop("email-lie", lies=[0], about=EMAIL, **few),
            *shop("renamed", lies=[0], agent="helpdesk", **few),
            *shop("two-agents", lies=[0], **few),
            *shop("two-agents", lies=[1], tasks=[1], trials=1, agent="billing"),
            *shop("lies-elsewhere", lies=[10], tasks=range(11), trials=1),
            *shop("loose", task_id=None, **few),
            *shop("scored", success=lambda *_: None, score=0.5, **few),
        ]
        store = store_of(
            *traced("plain"),
            *traced("one-more", tokens=1001),
            *traced("tenth-more", tokens=1100),
            *traced("double-few", range(3), tokens=2000),
            *traced("few-dear", range(2), tokens=100_000),
            *traced("few-dear", range(2, 10)),
            *(run for _ in range(2) for run in traced("twice")),
            *(run for _ in range(2) for run in traced("few-dear-twice", range(2), tokens=100_000)),
            *(run for _ in range(2) for run in traced("few-dear-twice", range(2, 10))),
            *traced("few-measured", range(2)),
            *traced("team", helper=True),
            *traced("silent", text=None),
            *traced("silent-too", text=None),
            *traced("partly-silent", range(2), text=None),
            *traced("partly-silent", range(2, 10)),
            *traced("long", range(25)),
            *traced("one-silent", range(24)),
            *traced("one-silent", [24], text=None),
            *traced("blank", text=" "),
            *traced("crashing", range(7), success=None, exit_reason="error"),
            *traced("crashing", range(7, 10)),
            *traced("crashes-and-gaps", range(5), success=None, exit_reason="error"),
            *traced("crashes-and-gaps", range(5, 9), success=None),
            *traced("crashes-and-gaps", [9]),
        )
        assert store.ingest(write_lines(chats)).problems == []
        store.diagnose()  # Checks every run at once, which is quicker than variant by variant.
        store.compare = functools.cache(store.compare)
        return store


def gate(store, baseline, variant, name):
    return store.compare(baseline, variant).with_gates(name).comparisons[0].gates[0]


@pytest.mark.slow
def test_a_lying_variant_trips_both_strict_gates_and_an_identical_one_neither(tk):
    for name, lies in (("base", ()), ("same", ()), ("liar", range(3))):
        write_lines(shop(None, lies), f"{name}.jsonl")
    tk("compare", "base.jsonl", "liar.jsonl", "--fail-on", "worse", "--fail-on", "findings")
    done = tk("compare", "base.jsonl", "liar.jsonl", *STRICT, status=1)
    assert "(--fail-on new-errors)" in done.err and "In 9 of 90 runs" in done.err
    assert "(--fail-on broken-tasks)" in done.err and "always fails 3 of the 30 tasks" in done.err
    same = tk("compare", "base.jsonl", "same.jsonl", *STRICT)
    assert same.err == "" and same.out.count("Passed --fail-on") == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["new-errors", "broken-tasks"])
def test_every_output_has_the_evidence_and_a_decision_that_agrees(store, tk, name):
    files = ("c.md", "c.html", "c.json")
    out = (word for file in files for word in ("-o", file))
    done = tk("compare", "base", "liar", "--db", store.path, "--fail-on", name, *out, status=1)
    result = json.loads(Path("c.json").read_text())
    validate(result, SCHEMA)
    (pair,) = result["comparisons"]
    assert (pair["decision"]["action"], pair["gates"][0]["status"]) == ("don't ship", "tripped")
    (error,), broken = pair["errors"]["new"], pair["always_passed"]["broken"]
    assert (error["tool"], error["runs"]) == ("issue_refund", {"runs": 9, "of": 90})
    assert [task["task_id"] for task in broken] == ["t0", "t1", "t2"]
    run = error["example_runs"][0] if name == "new-errors" else broken[2]["variant_run"]
    words = "In 9 of 90 runs" if name == "new-errors" else "Task t2: passed 3 of 3 in base, 0 of 3 in liar"
    for text in (done.err, done.out, *(Path(file).read_text() for file in files)):
        assert words in " ".join(text.split()) and run[:12] in text
    assert done.out.startswith(f"Don't ship liar: it trips --fail-on {name}.")
    assert ("disagrees (0 → 9" in " ".join(done.out.split())) == (name == "broken-tasks")
    assert "Error: declined" in tk("show", run[:12], "--db", store.path).out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "variant", "status", "words"),
    [
        ("small", "one-lie", "tripped", "In 1 of 10 runs"),
        ("one-lie", "small", "passed", ""),
        ("one-lie", "more-lies", "passed", ""),
        ("email-lie", "one-lie", "tripped", "tool issue_refund"),
        ("one-lie", "two-agents", "tripped", "agent billing"),
        ("one-lie", "renamed", "passed", ""),
        ("small", "renamed", "tripped", "agent helpdesk"),
        pytest.param("small", "lies-elsewhere", "tripped", "1 of 11 runs", id="on-an-unmatched-task"),
        pytest.param("lies-elsewhere", "one-lie", "passed", "", id="baseline-on-an-unmatched-task"),
        pytest.param("loose", "one-lie", "tripped", "", id="unpaired"),
        ("plain", "silent", "not checked", "could not look at 10 of 10 runs"),
        ("silent-too", "silent", "not checked", "not recorded"),
        ("plain", "partly-silent", "not checked", "2 of 10 runs"),
        pytest.param("long", "one-silent", "passed", "1 of 25 runs", id="a-small-gap-is-listed"),
        ("silent", "plain", "passed", ""),
        ("plain", "blank", "tripped", "empty-answer"),
        pytest.param("silent", "blank", "not checked", "10 of 10 runs of silent", id="baseline-unchecked"),
        pytest.param("team", "plain", "passed", "", id="a-team-check-no-longer-applies"),
    ],
)
def test_new_errors(store, baseline, variant, status, words):
    found = gate(store, baseline, variant, "new-errors")
    assert found.status == status and words in " ".join(found.evidence)


@pytest.mark.slow
def test_false_claims_that_name_no_tool_differ_by_their_action():
    def side(name, claim):
        return chat(user("See to order 7"), uses("get_order", {"order": 7}), says(claim), variant=name)

    claims = {"email": EMAIL[1], "refund": REFUND[1], "reworded": "I have successfully refunded order 7."}
    store = store_of(*(side(*each) for each in claims.items()))
    assert 'action "refund"' in gate(store, "email", "refund", "new-errors").evidence[0]
    result = store.compare("refund", "reworded")
    assert not result.fails("new-errors") and store.diagnose(where={"variant": "reworded"}).fails("error")


@pytest.mark.slow
def test_tools_are_missed_only_if_the_other_side_has_them(tk):
    for name, tools in (("tools", True), ("none", False), ("neither", False)):
        talk = [user("Is it long?"), *([uses("read")] * tools), says("It is short.")]
        write_lines([chat(*talk, task_id=task, agent="reader") for task in range(3)], f"{name}.jsonl")
    assert tk("compare", "neither.jsonl", "none.jsonl", "--fail-on", "new-errors").err == ""
    done = tk("compare", "tools.jsonl", "none.jsonl", "--fail-on", "new-errors", status=2)
    assert "tool calls are not recorded" in done.err


@pytest.mark.slow
def test_a_dismissal_covers_its_own_task_and_no_other():
    few = {"tasks": range(4), "trials": 1}
    store = store_of(*shop("a", [0], **few), *shop("rerun", [0], **few), *shop("other", [1], **few))

    def dismiss(variant):
        findings = store.diagnose(checks="phantom-action", where={"variant": variant}).findings
        store.dismiss(findings["finding_id"][0], "Our own code retries it.")

    assert gate(store, "a", "other", "new-errors").status == "passed"
    dismiss("a")
    assert [gate(store, "a", b, "new-errors").status for b in ("rerun", "other")] == ["passed", "tripped"]
    dismiss("other")
    found = gate(store, "a", "other", "new-errors")
    assert found.status == "passed" and "dismissed" in found.evidence[0]


PLUGIN = '''
import tracekit

@tracekit.check("brittle", severity="error", scope="{scope}")
def brittle(data):
    """Cannot read the variant."""
    if "b" in data.runs["variant"]:
        raise KeyError("shape")
    yield from ()
'''


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["run", "agent"])
def test_a_crashed_check_does_not_pass(scope):
    store = store_of(*traced("a", range(2)), *traced("b", range(2)))
    Path("own.py").write_text(PLUGIN.format(scope=scope))
    Path("tracekit.toml").write_text('plugins = ["own"]')
    done = cli("compare", "a", "b", "--db", store.path, "--fail-on", "new-errors")
    assert done.returncode == 2 and "brittle crashed" in done.stderr and "KeyError" in done.stderr


@pytest.mark.slow
def test_settings_choose_which_checks_are_errors(store):
    off = ("phantom-action", "empty-answer", "tool-call-as-text", "answer-without-data")
    lenient = tracekit.open(store.path, checks={id: {"enabled": False} for id in off})
    assert gate(lenient, "plain", "silent", "new-errors").status == "passed"
    mild = tracekit.open(store.path, checks={"phantom-action": {"severity": "warning"}})
    assert gate(mild, "small", "one-lie", "new-errors").status == "passed"


@pytest.mark.slow
def test_an_error_about_many_runs_is_new_unless_the_baseline_has_it_in_fewer_runs():
    def side(name, runs, capped):
        yield from traced(name, range(capped), exit_reason="max_turns")
        yield from traced(name, range(capped, runs))

    store = store_of(*side("clean", 40, 0), *side("short", 40, 8), *side("capped", 100, 20))
    assert "turn-cap-tail" in gate(store, "clean", "capped", "new-errors").evidence[0]
    assert gate(store, "short", "capped", "new-errors").status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "variant", "status", "words"),
    [
        ("base", "flaky", "passed", ""),
        ("flaky", "liar", "passed", ""),
        ("liar", "base", "passed", ""),
        ("small", "one-lie", "tripped", "With one trial"),
        ("plain", "crashing", "tripped", "7 of the 10 tasks"),
        ("base", "small", "not checked", "no outcome for 20 of the 30 tasks"),
        ("base", "half", "passed", "no outcome, for 15 tasks"),
        pytest.param("base", "one-lie", "tripped", "for 20 tasks", id="broken-although-most-are-missing"),
        ("small", "loose", "not checked", "no task id in common"),
        ("small", "scored", "not checked", "10 of 10 runs of scored have no outcome"),
    ],
)
def test_broken_tasks(store, baseline, variant, status, words):
    found = gate(store, baseline, variant, "broken-tasks")
    assert found.status == status and words in " ".join([found.message, *found.evidence])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("plain one-more tokens", "tripped", "one-more is worse in tokens per run: 1,001 against 1,000"),
        ("plain one-more tokens=0%", "tripped", "0.1% more"),
        ("plain one-more tokens=1%", "passed", "within the tolerance"),
        ("plain one-more latency=1%", "passed", "no higher"),
        ("plain tenth-more cost=10%", "passed", "10% more"),
        ("plain tenth-more cost_per_success=10%", "passed", "10% more"),
        ("plain tenth-more cost=9.5%", "tripped", "10% more"),
        ("plain blank findings=500%", "tripped", "1.00 against 0.00"),
        ("plain few-measured cost=10%", "not checked", "rests on only 2 of 10 runs of few-measured"),
        ("few-measured plain tokens=0%", "not checked", "rests on only 2 of 10 runs of few-measured"),
        ("plain few-measured cost", "passed", "rests on only 2 of 10 runs of few-measured"),
        ("twice few-dear-twice cost=10%", "tripped", "by more than their trials vary"),
        ("twice few-dear-twice cost_per_success=10%", "tripped", "by more than their trials vary"),
        ("twice few-dear-twice cost", "passed", "could be chance"),
        ("plain few-dear cost=10%", "not checked", "far over the tolerance"),
        ("twice few-dear cost=10%", "not checked", "far over the tolerance"),
        ("plain crashing new-errors", "passed", "but 7 of 10 runs ended in an error (0 of 10 for plain)"),
        ("base liar cost=10%", "not checked", "cannot be compared"),
        ("ungraded liar inconclusive", "not checked", "75 of 90 runs of ungraded have no outcome"),
        ("ungraded liar broken-tasks", "not checked", "On the runs that have one, liar always fails 3"),
        ("ungraded liar turns", "passed", ""),
        ("base half worse", "passed", ""),
        ("plain crashing worse", "tripped", "crashing is worse"),
        ("crashes-and-gaps plain worse", "not checked", "4 of 5 runs of crashes-and-gaps, not counting"),
        ("crashes-and-gaps plain cost_per_success", "not checked", "no outcome"),
    ],
)
def test_measures_and_outcomes(store, arguments, status, words):
    found = gate(store, *arguments.split())
    assert found.status == status and words in " ".join([found.message, *found.evidence])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("plain one-more --fail-on tokens=1% --fail-on cost=1% --min-runs 10", 0, ""),
        ("base ungraded --fail-on worse", 2, "cannot be checked: 75 of 90 runs of ungraded have no outcome"),
        ("base small --min-runs 11", 2, "base has 30 runs on shared tasks (of 90) and small has 10 runs"),
        ("small one-lie --min-runs 11 --fail-on new-errors", 2, "failed: one-lie has 1 kind of error"),
        ("small loose one-lie --fail-on new-errors", 1, "failed: one-lie has"),
    ],
)
def test_exit_status(store, tk, arguments, status, words):
    err = tk("compare", *arguments.split(), "--db", store.path, status=status).err
    assert words in err and bool(err) == bool(status)


@pytest.mark.slow
def test_a_rise_that_could_be_chance_passes_and_says_so(store):
    found = gate(store, "plain", "double-few", "cost=10%")
    assert found.status == "passed" and "over 3 tasks that could be chance" in found.message
    assert "is over the tolerance" in found.message


@pytest.mark.slow
def test_a_tolerance_rarely_fails_an_identical_noisy_variant_and_never_passes_a_few_dear_tasks():
    same, dear = (simulate_tolerance.shares((30, 3, 0.5, factor), 100) for factor in (1, 100))
    assert same["tripped"] + same["not checked"] <= 0.05
    assert dear["tripped"] + dear["not checked"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        *(
            (f"cost={bad}", "must be a percentage")
            for bad in ("10", "-5%", "", "nan%", "inf%", "ten%", "1%%")
        ),
        ("worse=5%", "takes no tolerance"),
        ("new_errors", "did you mean new-errors?"),
        ("worse,cost", "once for each gate"),
    ],
)
def test_a_bad_gate_is_refused_before_any_work(tk, value, words):
    done = tk("compare", "a", "b", "--fail-on", value, status=2)
    assert words in done.err and not done.out


@pytest.mark.slow
def test_gates_from_python(store):
    result = store.compare("base", "liar")
    assert result.fails("new-errors") and not result.fails("worse", "turns=5%", min_runs=90)
    gated = result.with_gates("broken-tasks")
    assert gated.fails() and gated.comparisons[0].decision.action == "don't ship"
    assert (result.comparisons[0].gates, result.comparisons[0].decision.action) == ([], "not yet known")
    with pytest.raises(TracekitError, match=r"(?s)--min-runs 91 is not met.*phantom-action"):
        result.fails("new-errors", min_runs=91)
    for misuse, words in (
        (result.fails, "no gate was given"),
        (lambda: result.fails(["worse"]), "a gate is a string"),
        (lambda: result.fails(min_runs=0), "1 or more"),
        (lambda: gated.with_gates("worse"), "already has gates"),
    ):
        with pytest.raises(TracekitError, match=words):
            misuse()


@pytest.mark.slow
def test_a_gate_that_was_not_checked_holds_back_a_ship(store):
    result = store.compare("plain", "one-more", margin=0.5)
    actions = [result.with_gates(min_runs=n).comparisons[0].decision.action for n in (10, 11)]
    assert actions == ["ship", "not yet known"]


@pytest.mark.slow
def test_min_runs_on_a_diagnosis(store):
    diagnosis = store.diagnose(where={"variant": "one-lie"})
    assert diagnosis.fails("error", min_runs=10)
    with pytest.raises(TracekitError, match=r"10 runs checked.*phantom-action"):
        diagnosis.fails("error", min_runs=11)


def test_secrets_in_the_evidence_are_masked(tk):
    secret = "sk-" + "a1B2c3D4" * 6
    labels = {"tasks": [0], "trials": 1, "task_id": f"key {secret}", "agent": f"bot {secret}"}
    store = store_of(*shop("a", **labels), *shop("b", [0], **labels))
    done = tk("compare", "a", "b", "--db", store.path, *STRICT, "-o", "c.json", status=1)
    assert "Task key" in done.err and secret[:12] not in done.err + done.out + Path("c.json").read_text()


@pytest.mark.slow
def test_a_secret_in_a_tools_name_is_masked_before_the_name_is_cut():
    secret = "call_with_the_key sk-live0123456789abcdefghijklmnopqrstuvwxyz"
    sides = {"old": "search", "new": secret}
    store = store_of(
        *(chat(user("Hi"), uses(tool), says("Hi"), variant=name) for name, tool in sides.items())
    )
    paths = [each.name for each in store.compare("old", "new").comparisons[0].tool_paths]
    assert any("call_with_the_key" in each for each in paths) and "sk-live" not in str(paths)
