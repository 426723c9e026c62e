import contextlib
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines
from jsonschema import validate
from pytest import approx
from scipy.stats import ttest_rel

from tracekit.core.errors import TracekitError

ROOT = Path(__file__).parents[2]
MARKUP = "<script>alert(1)</script> [x](http://e.test) | *b*"


def run(variant, task, success=None, tokens=100, model="gpt-4o", score=None, ends="completed", **more):
    trace = Trace()
    labels = {"variant": variant, "task_id": task, "success": success, "score": score, "exit_reason": ends}
    root = trace.agent(attributes={f"tracekit.{key}": value for key, value in labels.items()})
    trace.turn(root, more.get("answer", "Some thoughts. " * 9), tokens and (tokens, 0), model)
    if helper := more.get("helper"):
        trace.turn(trace.agent("critic", root), "That holds up well, as far as I can see.", (100, 0), helper)
    return trace


def arm(variant, counts, trials=4, **more):
    """For each task, so many successes in `trials` runs."""
    return [run(variant, f"t{t}", n < c, **more) for t, c in enumerate(counts) for n in range(trials)]


BASE, GOOD = [0, 1, 2, 1] * 3, [4, 4, 4, 3] * 3
ANSWERS = [("4", True), ("4.", True), ("5", False), ("6", False)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("ablation")):
        return store_of(
            *arm("base", BASE),
            *arm("good", GOOD),
            *arm("same", BASE),
            *arm("noisy", [1, 0, 3, 1] * 3),
            *arm("dear", GOOD, tokens=150),
            *arm("retried", [0, 3, 4, 3] * 3, tokens=300),
            *arm("looped", [0, 3, 4, 3] * 3, tokens=230),
            *arm("lavish", GOOD, tokens=600),
            *arm("mini", GOOD, tokens=400, model="gpt-4o-mini"),
            *arm("homemade", GOOD, model="homemade"),
            *arm("team", GOOD, helper="gpt-4o"),
            *arm("mixed", GOOD, helper="gpt-4o-mini"),
            *arm("few", [1, 0], trials=1, tokens=None),
            run("few", "extra", True),
            run("few", "t1"),
            *(run("votes", f"t{t}", ok, answer=answer) for t in range(12) for answer, ok in ANSWERS),
            *(run("loose", None, n < 18) for n in range(20)),
            *(run("crashes", f"t{t}", ends="error") for t in range(12)),
            *(run("shaky", "t0", ends=how) for how in ("timeout", "budget", "max_turns")),
            run("shaky", "t0", True),
            *(run("blank", f"t{t}", ends="completed" if t else "error") for t in range(12)),
            *(run("blank2", f"t{t}", tokens=200) for t in range(12)),
            *(run("low", f"t{t}", score=float(t % 5)) for t in range(12)),
            *(run("high", f"t{t}", score=t % 5 + 1.0 + t % 2) for t in range(12)),
            *(run(name, f"t{t}", True) for name in ("sure", "sure2") for t in range(5)),
            *(run(MARKUP, task, True) for task in ("t0", MARKUP)),
            run("plain", MARKUP, False),
        )


def pair(store, *names, **how):
    return store.compare(*names, **how).comparisons[0]


def test_a_gain_is_paired_by_task(store):
    result = store.compare("base", "good")
    (found,) = result.comparisons
    interval = ttest_rel([c / 4 for c in GOOD], [c / 4 for c in BASE]).confidence_interval()
    assert (found.verdict, found.tasks, found.warnings) == ("better", 12, [])
    assert (found.success.low, found.success.high) == approx(tuple(interval))
    assert found.summary.startswith(
        "good is better than base: it did the task 93.8% of the time, against 25%"
    )
    assert result.variants["base"].pass_hat_k == approx({"1": 0.25, "2": 1 / 24, "3": 0, "4": 0})
    per_success = found.measures["cost_per_success"]
    assert per_success.baseline == approx(found.measures["cost"].baseline * 4)
    assert pair(store, "good", "base").verdict == "worse"


def test_a_flip_names_runs_that_show_it(store):
    flip = pair(store, "base", "good").flipped[0]
    runs = dict(store.sql("SELECT run_id, success FROM runs WHERE task_id = ?", [flip.task_id]).rows())
    assert (flip.baseline, flip.variant, runs[flip.baseline_run], runs[flip.variant_run]) == (
        0,
        1,
        False,
        True,
    )


@pytest.mark.slow
def test_a_small_gap_is_inconclusive_or_within_the_margin(store):
    found = pair(store, "base", "noisy")
    assert found.verdict == "inconclusive" and f"About {found.tasks_needed} tasks" in found.summary
    assert pair(store, "base", "noisy", margin=0.25).verdict == "equivalent"


@pytest.mark.slow
def test_five_equal_tasks_prove_nothing(store):
    found = pair(store, "sure", "sure2")
    assert (found.verdict, found.tasks_needed) == ("inconclusive", 72)


@pytest.mark.slow
def test_several_variants_are_corrected_for(store):
    found = pair(store, "base", "good", "same", "noisy")
    assert found.success.p_adjusted / found.success.p == approx(3)


def test_without_task_ids_runs_are_unpaired(store):
    found = pair(store, "base", "loose")
    assert (found.paired, found.verdict, found.equal_budget.verdict) == (False, "better", "not evaluated")
    assert "cannot be matched by task" in found.warnings[0]


@pytest.mark.slow
def test_crashes_are_failures(store):
    assert pair(store, "base", "shaky").success.variant == 0.25
    found = pair(store, "good", "crashes")
    assert found.verdict == "worse"
    assert {each.name: each.variant for each in found.exit_reasons} == {"completed": 0, "error": 1}
    assert pair(store, "good", "blank").verdict == "no outcomes"


def test_gaps_in_the_data_are_named(store):
    assert pair(store, "base", "few").warnings == [
        "Only 2 tasks: the intervals are rough.",
        "Unequal trials per task: 4 for base, 1 to 2 for few. Each task counts once.",
        "Left out of base: 40 runs, on 10 unmatched tasks or without a task id.",
        "Left out of few: 1 run, on 1 unmatched task or without a task id.",
        "No outcome for 1 of 3 runs of few: left out of success.",
        "No full token usage for 2 of 3 runs of few: left out of tokens.",
    ]


def test_without_outcomes_the_rest_is_compared(store):
    found = pair(store, "blank", "blank2")
    assert (found.verdict, found.measures["tokens"].difference) == ("no outcomes", 100)
    assert "Cannot tell whether" in found.summary and "2 times the cost" in found.summary


@pytest.mark.slow
def test_scores(store):
    result = store.compare("low", "high")
    (found,) = result.comparisons
    assert (result.metric, found.verdict, found.score.difference) == ("score", "better", approx(1.5))
    assert result.margin == approx(0.05 * 6)
    with pytest.raises(TracekitError, match="no 'success'"):
        store.compare("low", "high", metric="success")


@pytest.mark.slow
def test_by_another_column(store):
    assert pair(store, "homemade", "gpt-4o-mini", by="model").success.difference == 0
    with pytest.raises(TracekitError, match="no finished run has variant = 'goood'"):
        store.compare("base", "goood")


# With 0, 1, 2 and 1 successes in 4, pass@1 to pass@4 are 1/4, 11/24, 5/8 and 3/4.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "verdict", "k", "basis", "rival"),
    [
        pytest.param("good", "wins", 1, "tokens", 1 / 4, id="equal-cost"),
        pytest.param("dear", "wins", 1.5, "tokens", (1 / 4 + 11 / 24) / 2, id="fractional"),
        pytest.param("retried", "not shown", 3, "tokens", 5 / 8, id="only-retried"),
        pytest.param("lavish", "not shown", 6, "tokens", 1, id="bound"),
        pytest.param("mini", "wins", 0.24, "cost", 1 / 4, id="more-tokens-of-a-cheaper-model"),
        pytest.param("mixed", "wins", 1.06, "cost", 1 / 4 + 0.06 * 5 / 24, id="a-cheaper-helper"),
    ],
)
def test_equal_budget(store, variant, verdict, k, basis, rival):
    found = pair(store, "base", variant)
    even = found.equal_budget
    assert (found.verdict, even.verdict, even.basis) == ("better", verdict, basis)
    assert (even.k, even.pass_at_k.baseline) == approx((k, rival))
    assert even.is_bound == ("Run 6 trials" in even.why) == (k > 4)
    assert even.majority_vote is None  # Free text cannot be counted.


@pytest.mark.slow
def test_a_loop_that_stops_at_the_first_success_does_not_win(store):
    even = pair(store, "base", "looped").equal_budget
    assert even.pass_at_k.is_shown and even.verdict == "not shown"
    assert "retrying only what failed" in even.why


@pytest.mark.slow
def test_other_models_need_prices(store):
    found = pair(store, "base", "homemade")
    assert found.equal_budget.verdict == "not evaluated" and "No price for 48" in found.warnings[0]


@pytest.mark.slow
def test_short_answers_are_put_to_a_vote(store):
    assert pair(store, "votes", "retried").equal_budget.majority_vote.baseline == approx(2 / 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "how", "verdict", "rescued"),
    [
        (("team", "base"), {}, "keep", 12),
        (("base", "team"), {}, "keep", 12),
        (("team", "good"), {}, "inconclusive", 0),
        (("team", "good"), {"margin": 0.3}, "drop", 0),
        (("base", "good"), {"role": "critic"}, "drop", 0),
    ],
)
def test_a_role_stays_only_if_results_are_worse_without_it(store, names, how, verdict, rescued):
    role = pair(store, *names, **how).role
    assert (role.name, role.verdict, len(role.rescued)) == ("critic", verdict, rescued)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("good base", 0, ""),
        ("good base --fail-on worse", 1, "base is worse"),
        ("base noisy --fail-on worse", 0, ""),
        ("base noisy --fail-on inconclusive", 1, "noisy is inconclusive"),
        ("base dear --fail-on worse --fail-on tokens", 1, "dear is worse in tokens"),
        ("dear base --fail-on tokens", 0, ""),
        ("blank blank2 --fail-on worse", 2, "cannot be checked"),
        ("base good --fail-on wrose", 2, "not a value of --fail-on"),
    ],
)
def test_gates(tk, store, arguments, status, words):
    assert words in tk("compare", *arguments.split(), "--db", store.path, status=status).err


@pytest.mark.slow
def test_pages_keep_markup_as_text(tk, store):
    printed = tk("compare", "plain", MARKUP, "--db", store.path, "--markdown", "--out", "page.html").out
    page = Path("page.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in printed and not any(x in printed for x in ("<script", "[x](", " *b*"))
    assert "&lt;script&gt;alert" in page and "<script>alert" not in page
    assert "did the task, against cost" in page and "Differences, with 95% intervals" in page


def test_a_full_result_follows_the_schema(store):
    result = json.loads(json.dumps(store.compare("votes", "team", "retried", "loose").to_dict()))
    validate(result, json.loads((ROOT / "schemas/compare.schema.json").read_bytes()))


def results(name, tool, passes):
    talk = (user("Fix it"), uses(tool), says("Here it is."))
    return write_lines([chat(*talk, task_id=f"t{t}", success=t < passes) for t in range(12)], name)


@pytest.mark.slow
def test_files_are_compared_without_a_store(tk, tmp_path):
    files = results("old.jsonl", "search", 2), results("new run.jsonl", "lookup", 11)
    printed = tk("compare", *files).out
    assert printed.startswith("Ship new run: it does the task more often than old.") and "lookup" in printed
    assert printed.count("token usage") == 1
    assert set(tmp_path.iterdir()) == {file.resolve() for file in files}
    flip = json.loads(tk("compare", *files, "--json").out)["comparisons"][0]["flipped"][0]
    for line in printed.splitlines():
        if line.strip().startswith("tracekit ingest"):
            tk(*shlex.split(line)[1:])
    assert "lookup" in tk("show", flip["variant_run"]).out


@pytest.mark.slow
def test_an_unchanged_file_passes_the_gate(tk):
    Path("copy.jsonl").write_bytes(results("old.jsonl", "search", 6).read_bytes())
    assert "12 and 12 runs" in tk("compare", "old.jsonl", "copy.jsonl", "--fail-on", "worse").out


def test_bad_files_give_no_verdict(tk):
    results("old.jsonl", "search", 6)
    Path("notes.txt").write_text("Not a log.")
    for other, words in (("gone.jsonl", "no such file"), ("old.jsonl", "twice"), ("notes.txt", "notes.txt")):
        done = tk("compare", "old.jsonl", other, status=2)
        assert words in done.err and not done.out


@pytest.mark.slow
def test_the_critic_example_reaches_its_verdict():
    script = ROOT / "examples/critic_ablation.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    for words in (
        "with-critic is better",
        "It still wins when the baseline may spend as much",
        "The role critic: keep",
    ):
        assert words in done.stdout


@pytest.mark.slow
def test_a_shown_interval_stops_at_100_points():
    found = store_of(*arm("a", [1, 1, 1, 0], trials=1), *arm("b", [0, 0, 1, 0], trials=1)).compare("a", "b")
    assert found.comparisons[0].success.low == approx(
        ttest_rel([0, 0, 1, 0], [1, 1, 1, 0]).confidence_interval()[0]
    )
    assert "95% interval -100.0 to +41.9" in found.comparisons[0].summary
