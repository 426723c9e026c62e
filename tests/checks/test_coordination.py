"""The shape of a system, and the checks on what coordination costs: each hit beside its near misses."""

import contextlib

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines

from tracekit.checks import rates

QUADRATIC, SERIAL, COMPOUND, VERIFIER = CHECKS = (
    "quadratic-context",
    "serial-bottleneck",
    "compounding-errors",
    "weak-verifier",
)
RUNS = 10  # stands for both the 30 runs that a check needs and the 100 that a warning needs


def times(make, *arguments, count=RUNS, **options):
    return lambda name: [make(name, *arguments, **options) for _ in range(count)]


def both(*makers):
    return lambda name: [run for make in makers for run in make(name)]


def grows(name, tokens, cached=None):
    trace = Trace()
    root = trace.agent(name)
    for n in tokens:
        cache = {"gen_ai.usage.cache_read.input_tokens": cached and int(n * cached)}
        trace.turn(root, "Noted.", n and (n, 10), attributes=cache)
    return trace


def round_table(name):
    """Four agents, eight rounds, c0 = 2000 and m = 500."""
    trace, speakers = Trace(), [name, "second", "third", "fourth"]
    root = trace.span("meeting")
    for t in range(32):
        trace.turn(trace.agent(speakers[t % 4], root), "Noted.", (2500 + 500 * t, 10))
    return trace


def team(name, workers, together=False, leads=True):
    """`workers` has each one's name and number of turns. A turn takes a second."""
    trace = Trace()
    root = trace.agent(name)
    if leads:
        trace.turn(root, "Splitting it.")
    start = end = trace.clock
    for n, (worker, turns) in enumerate(workers, 1):
        trace.clock = start if together else end
        span = trace.agent(worker, root)
        for _ in range(turns):
            trace.turn(span, "Done.", (100 * n, 10))
        end = max(end, trace.clock)
    trace.clock, root["endTimeUnixNano"] = end, str(end)
    if leads:
        trace.turn(root, "Here it is.")
    return trace


def tree(name, managers):
    trace = Trace()
    root = trace.agent(name)
    trace.turn(root, "Splitting it.")
    for manager in managers:
        trace.turn(trace.agent(f"{manager}-worker", trace.agent(manager, root)), "Done.")
    return trace


def model_in_a_tool(name):
    trace = Trace()
    root = trace.agent(name)
    trace.turn(root)
    trace.turn(trace.tool(root, "summarise", result="ok"), "Short.")
    trace.turn(root, "Here it is.")
    return trace


def speakers(name, others):
    return chat(user("Go"), *(says(f"Point {n}.", who or name) for n, who in enumerate([None, *others])))


def chain(name, calls, failures, answers=True, **fields):
    steps = [uses("search", {"page": n}, "Error: timed out" if n < failures else "ok") for n in range(calls)]
    return chat(user("Go"), *steps, [says("Here it is.")] if answers else [], agent=name, **fields)


def reviewed(name, verdict, success=None, tokens=50):
    trace = Trace()
    root = trace.agent("maker", attributes={"tracekit.success": success})
    trace.turn(root, "A draft.")
    trace.turn(trace.agent(name, root), verdict, (tokens, 10))
    return trace


def verdicts(*groups):
    return both(*(times(reviewed, verdict, success, count=count) for count, verdict, success in groups))


LONG = [20_000 + 2000 * t for t in range(1, 21)]
FOUR = [("worker", 1)] * 4
YES, NO = "Approved.", "Rejected."
REJECTIONS = ["No, this is wrong.", "This is not valid.", "I can't approve this.", '{"approved": false}']
APPROVALS = ["Nothing is wrong.", "5 passed, 0 failed", "Approved. The test that failed is fixed.", "LGTM"]
# agent -> its runs, a check, and the severity that it should give
CASES = {
    "grows": (times(grows, LONG), QUADRATIC, "warning"),
    "cached": (times(grows, LONG, cached=0.8), QUADRATIC, "info"),
    "small-window": (times(grows, [n // 10 for n in LONG]), QUADRATIC, "info"),
    "few-turns": (times(grows, LONG[-3:]), QUADRATIC, "info"),
    "flat": (times(grows, [60_000] * 3), QUADRATIC, None),
    "flat-at-two-sizes": (both(times(grows, [100]), times(grows, [9000] * 3)), QUADRATIC, None),
    "no-usage": (times(grows, [None] * 2), QUADRATIC, None),
    "too-few": (times(grows, LONG[:2], count=RUNS - 1), QUADRATIC, None),
    "table": (times(round_table), QUADRATIC, "info"),
    "one-by-one": (times(team, FOUR), SERIAL, "warning"),
    "side-by-side": (times(team, FOUR, together=True), SERIAL, "info"),
    "three-workers": (times(team, FOUR[:3]), SERIAL, "info"),
    "seldom-wide": (both(times(team, FOUR[:2]), times(team, FOUR, count=1)), SERIAL, "info"),
    "stages": (times(team, [("a", 1), ("b", 3), ("c", 1), ("d", 1)], leads=False), SERIAL, "info"),
    "alone": (times(grows, [100]), SERIAL, None),
    "untimed": (times(speakers, ["a", "b"]), SERIAL, None),
    "fragile": (times(chain, 10, 1, success=False), COMPOUND, "warning"),
    "recovers": (times(chain, 10, 1, success=True), COMPOUND, "info"),
    "short-chain": (times(chain, 9, 1, success=False), COMPOUND, "info"),
    "end-unknown": (times(chain, 10, 1, answers=False), COMPOUND, "info"),
    "fails-anyway": (
        both(*(times(chain, 10, failures, success=False, count=5) for failures in (0, 2))),
        COMPOUND,
        "info",
    ),
    "no-calls": (times(grows, [100]), COMPOUND, None),
    "lax-critic": (times(reviewed, YES), VERIFIER, "warning"),
    "lucky-critic": (times(reviewed, YES, True), VERIFIER, "info"),
    "blind-critic": (verdicts((2, NO, False), (3, YES, False), (5, YES, True)), VERIFIER, "warning"),
    "fair-critic": (verdicts((3, NO, False), (3, YES, False), (4, YES, True)), VERIFIER, None),
    "harsh-critic": (verdicts((2, NO, False), (5, NO, True), (5, YES, True)), VERIFIER, "warning"),
    "nosy-critic": (both(*(times(reviewed, v, tokens=500, count=5) for v in (YES, NO))), VERIFIER, "info"),
    "wordy-critic": (
        both(
            *(times(reviewed, v, False, tokens=500, count=2) for v in REJECTIONS),
            *(times(reviewed, v, True, tokens=500, count=2) for v in APPROVALS),
        ),
        VERIFIER,
        "info",
    ),
    "french-critic": (times(reviewed, "Tout va bien."), VERIFIER, None),
    "preview": (times(reviewed, YES), VERIFIER, None),
    "gate": (times(reviewed, YES), VERIFIER, "warning"),
    "film-critic": (times(reviewed, YES), VERIFIER, None),
}
# agent -> a run, then its topology, depth, fan-out and critical path
SHAPES = {
    "solo": (grows("solo", [100]), "single", 0, 0, []),
    "summariser": (model_in_a_tool("summariser"), "single", 0, 0, []),
    "relay": (speakers("relay", ["a", "b"]), "pipeline", 0, 0, ["a", "b"]),
    "meeting": (speakers("meeting", ["a", None, "a"]), "shared transcript", 0, 0, ["a"]),
    "in-code": (team("in-code", [("a", 1), ("b", 1)], leads=False), "pipeline", 1, 2, ["a", "b"]),
    "race": (team("race", [("a", 1), ("b", 3), ("c", 2)], True, False), "fan-out", 1, 3, ["b"]),
    "in-turn": (team("in-turn", [("a", 1), ("b", 1)]), "fan-out", 1, 2, ["a", "b"]),
    "nested": (tree("nested", "a"), "pipeline", 2, 1, ["a", "a-worker"]),
    "firm": (tree("firm", "ab"), "hierarchy", 2, 2, ["a", "a-worker", "b", "b-worker"]),
}


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    runs = [run for name, (make, _, _) in CASES.items() for run in make(name)]
    runs += [shape[0] for shape in SHAPES.values()]
    with contextlib.chdir(tmp_path_factory.mktemp("coordination")), pytest.MonkeyPatch.context() as patch:
        patch.setattr(rates, "CONFIDENT_RUNS", RUNS)
        store = store_of(
            *(run for run in runs if isinstance(run, Trace)),
            checks={check: {"min_runs": RUNS} for check in CHECKS},
            agents={"gate": {"verifier": True}, "film-critic": {"verifier": False}},
        )
        store.ingest(write_lines(run for run in runs if isinstance(run, dict)))
        return store.diagnose(checks=CHECKS).to_dict()


def about(diagnosis, part, agent):
    check = CASES[agent][1]
    return next((row for row in diagnosis[part] if (row["agent"], row["check"]) == (agent, check)), {})


@pytest.mark.parametrize("agent", CASES)
def test_hits_and_near_misses(diagnosis, agent):
    assert about(diagnosis, "findings", agent).get("severity") == CASES[agent][2]


def test_no_check_crashes(diagnosis):
    assert [row for row in diagnosis["not_evaluated"] if "crashed" in row["reason"]] == []


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ("no-usage", "token counts of turns are not recorded"),
        ("too-few", "needs 10 finished runs"),
        ("untimed", "steps have no timestamps"),
        ("french-critic", "its verdicts cannot be read"),
        ("alone", None),
    ],
)
def test_missing_inputs_are_named(diagnosis, agent, reason):
    assert about(diagnosis, "not_evaluated", agent).get("reason") == reason


@pytest.mark.parametrize(
    ("agent", "figures"),
    [
        ("grows", {"c0": 20_000, "m": 2000, "final_window": 60_000, "reread_share": 760 / 820}),
        ("cached", {"cached_share": 0.8, "saving_if_separate": None}),
        ("table", {"c0": 2000, "m": 500, "final_window": 18_000, "saving_if_separate": 1 - 136 / 328}),
        ("one-by-one", {"serial_fraction": 1, "ceiling": 1, "slowest": "worker"}),
        ("side-by-side", {"serial_fraction": 1 / 3, "ceiling": 3, "slowest": "side-by-side"}),
        ("stages", {"slowest": "b", "context_accumulates": True}),
        ("fragile", {"p": 0.9, "n": 10, "predicted": 0.9**10, "observed": 0, "with_gate": 0.98**10}),
        ("end-unknown", {"observed": None}),
        ("blind-critic", {"recall": 0.4, "false_alarm_rate": 0, "sees_reasoning": False}),
        ("harsh-critic", {"recall": 1, "false_alarm_rate": 0.5}),
        ("wordy-critic", {"recall": 1, "false_alarm_rate": 0, "of": 16, "sees_reasoning": True}),
    ],
)
def test_figures(diagnosis, agent, figures):
    evidence = about(diagnosis, "findings", agent)["evidence"]
    assert {key: evidence[key] for key in figures} == pytest.approx(figures)


@pytest.mark.parametrize("agent", SHAPES)
def test_shape(diagnosis, agent):
    _, *shape, path = SHAPES[agent]
    row = next(row for row in diagnosis["agents"] if row["agent"] == agent)
    assert [row[key] for key in ("topology", "depth", "fan_out", "critical_path")] == [*shape, [agent, *path]]


def test_a_verifier_is_not_warned_about_on_under_a_hundred_runs():
    store = store_of(*times(reviewed, YES, count=30)("critic"))
    assert store.diagnose(checks=VERIFIER).findings["severity"].to_list() == ["info"]
