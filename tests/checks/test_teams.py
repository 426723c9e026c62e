"""The shape of a team and what passes through it: each hit beside its near misses, then a real framework."""

import itertools
import re

import pytest
from builders import chat, says, user, uses
from checks.delegations import agent, assert_verdict, call, diagnosed, lead
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import tracekit

FARE = "The cheapest fare to Oslo is 420 euros."


def chain(*names):
    below = [chain(*names[1:])] if names[1:] else []
    return agent(names[0], "Working.", *below, "Done.")


def fan(count):
    return lead(*(agent("worker", "Done.") for _ in range(count)))


def passing(names, work=lambda number: []):
    """Each agent does its work and hands off to the next; the last one answers."""
    messages = [
        [*work(number), *uses(f"transfer_to_{to}", name=name)]
        for number, (name, to) in enumerate(itertools.pairwise(names))
    ]
    return chat(user("Help."), *messages, says("Here it is.", names[-1]))


def talk(*texts, names="ab"):
    return chat(user("Help."), *(says(text, names[n % len(names)]) for n, text in enumerate(texts)))


def middle(answer=FARE, *more, **options):
    return lead(agent("middle", "Asking.", agent("worker", FARE), *more, answer, **options))


def briefed(brief, *steps, task="Refund order A1234 for the broken lamp, up to 250 euros.", **options):
    return lead(agent("worker", "Working.", *steps, "Done.", asked=brief), asked=task, **options)


def hotels(brief="Find a hotel in Oslo.", name="hotels", **options):
    return agent(name, "The Fjord Inn has a room.", asked=brief, **options)


FAILED, DONE = hotels(error="boom"), agent("worker", "Done.")
FLIGHTS = agent("flights", FARE, asked="Find a flight to Bergen.")
PRICES = [agent(name, f"It costs {price} euros.") for name, price in zip("abc", (420, 310, 975), strict=True)]
SPEECHES = [f"Point {n}." for n in range(12)]
RULE = {"constraints": ["never contact the customer"]}
TABLE = {
    "tree-explosion": {
        "too-deep": (chain(*"abcdef"), "warning: 5 levels deep"),
        "at-the-depth-limit": (chain(*"abcde"), None),
        "too-wide": (fan(21), "warning: lead started 21 sub-agents"),
        "at-the-width-limit": (fan(20), None),
        "recursion": (chain(*"aaa"), "warning: a ran below itself"),
        "once-below-itself": (chain(*"aba"), "info: a → b → a"),
        "many-handoffs": (passing("abcdefgh"), None),
    },
    "handoff-cycle": {
        "ping-pong": (passing("ababa"), "warning: 4 times with no progress: a → b → a → b"),
        "ring": (passing("abcab"), "warning: a → b → c → a"),
        "sent-back-once": (passing("aba"), None),
        "escalation": (passing("abcde"), None),
        "works-between": (passing("ababa", lambda n: uses("search", {"page": n}, name="ab"[n % 2])), None),
        "same-work-again": (
            passing("ababab", lambda n: uses("search", name="ab"[n % 2])),
            "warning: 4 times",
        ),
        "chat-echoes": (talk(*["You do it.", "No, you."] * 4), "warning: 5 times"),
        "chat-moves-on": (talk(*SPEECHES), None),
        "one-side-repeats": (talk(*(text for s in SPEECHES for text in (s, "Go on."))), None),
        "replay-after-a-restart": (talk(*SPEECHES, *SPEECHES), None),
    },
    "pass-through-agent": {
        "forwards": (middle(), "warning: middle only forwarded to worker, at the cost of 2 turns"),
        "router": (middle(tools=["worker", "other"]), "info: only forwarded"),
        "answer-unrecorded": (middle(None), "info: only forwarded"),
        "own-tool": (middle(FARE, call("search")), None),
        "two-children": (middle(FARE, DONE), None),
        "own-verdict": (middle("Rejected: over budget."), None),
        "adds-much": (
            middle(f"{FARE} Trains take a day longer but cost half as much, so I would go by rail instead."),
            None,
        ),
        "the-root": (lead(agent("worker", FARE), answer=FARE), None),
    },
    "orphan-subtree": {
        "outlives": (
            lead(agent("worker", "Done.", seconds=(2, 40)), seconds=(0, 10)),
            "warning: lead ended while worker",
        ),
        "clock-skew": (lead(agent("worker", "Done.", seconds=(2, 10.05)), seconds=(0, 10)), None),
        "parent-waits-for-a-person": (
            lead(agent("worker", "Done.", seconds=(2, 40)), seconds=(0, 10), exit="needs_input"),
            None,
        ),
        "parents-end-unrecorded": (
            lead(agent("worker", "Done.", seconds=(2, 40)), seconds=(0, 10), exit="unknown"),
            None,
        ),
        "branch-lost": (middle(error="boom"), "warning: the finished work of worker was lost"),
        "nothing-to-lose": (lead(agent("middle", "Asking.", FAILED, error="boom")), None),
        "root-fails": (lead(DONE, error="boom"), None),
        "sound": (middle(), None),
    },
    "intent-drift": {
        "limit-lost": (briefed("Refund order A1234 for the broken lamp."), 'info: lacks "250"'),
        "respelt": (briefed("Refund the broken lamp, order a-1234, 250 euros at most."), None),
        "in-a-call": (briefed("Refund order A1234 for the broken lamp.", call("refund", {"max": 250})), None),
        "side-task": (briefed("What is our returns policy?"), None),
        "rule-lost": (briefed("Refund it.", task="Refund it.", contract=RULE), "info: never contact"),
        "rule-passed": (
            briefed("Refund it; never contact the customer.", task="Refund it.", contract=RULE),
            None,
        ),
        "brief-unrecorded": (briefed(None), None),
    },
    "lost-in-aggregation": {
        "hidden": (lead(FLIGHTS, FAILED), "error: hotels ended with error, but lead reported no problem"),
        "at-its-cap": (lead(hotels(exit="max_turns")), "error: ended with max_turns"),
        "like-words": (lead(FAILED, answer="Here is the plan, with no commission."), "error: hotels"),
        "other-work-later": (lead(FAILED, "Next.", hotels("Find a hotel in Bergen.")), "error: hotels"),
        "admitted": (lead(FAILED, answer="I could not find a hotel."), None),
        "admitted-in-german": (
            lead(FAILED, answer="Die Suche nach dem Hotel ist leider fehlgeschlagen."),
            None,
        ),
        "admitted-in-json": (lead(FAILED, answer='{"hotel": "error"}'), None),
        "retried": (lead(FAILED, hotels()), None),
        "reworded": (lead(FAILED, "Again.", hotels("Look for somewhere to sleep in Oslo.")), None),
        "replaced": (lead(FAILED, hotels(name="backup")), None),
        "done-by-the-parent": (lead(FAILED, "Myself.", call("search_hotels", {"city": "Oslo"})), None),
        "parent-fails-too": (lead(FAILED, error="boom"), None),
        "figure-left-out": (lead(*PRICES, answer="The offers are 420 and 310 euros."), "info: none from c"),
        "all-figures": (lead(*PRICES, answer="The offers are 420, 310 and 975 euros."), None),
        "picks-one": (lead(*PRICES, answer="The best offer is 310 euros."), None),
    },
}
CASES = {(check, name): case for check, cases in TABLE.items() for name, case in cases.items()}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return diagnosed({key: team for key, (team, _) in CASES.items()}, tmp_path_factory.mktemp("teams"))


@pytest.mark.parametrize("key", CASES, ids="/".join)
def test_hits_and_near_misses(found, key):
    assert_verdict(found[key], CASES[key][1])


def test_waste_is_the_work_that_bought_nothing(found):
    assert found["pass-through-agent", "forwards"][0]["wasted_tokens"] == 220
    assert found["orphan-subtree", "branch-lost"][0]["wasted_tokens"] == 110


def test_content_is_only_inside_quotes(found):
    messages = [row["message"] for rows in found.values() for row in rows]
    assert [m for m in messages if re.search("trip|250|contact", m)]
    assert not [m for m in messages if re.search("trip|250|contact", re.sub('".*"', "", m))]


def scripted(provider, name, script, *workers):
    """A Pydantic AI agent. A step is a text, an exception, or the tools to call at once with their arguments."""
    from pydantic_ai import Agent, Tool
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.instrumented import InstrumentationSettings

    steps = iter(script)

    async def model(messages, info):
        if isinstance(step := next(steps), Exception):
            raise step
        return ModelResponse(
            [TextPart(step)] if isinstance(step, str) else [ToolCallPart(*each) for each in step]
        )

    def delegation(worker):
        async def ask(brief: str) -> str:
            try:
                return (await worker.run(brief)).output
            except ConnectionError:
                return "No results."

        return Tool(ask, name=f"ask_{worker.name}")

    async def write_file(path: str) -> str:
        return "Saved."

    made = Agent(FunctionModel(model), name=name, tools=[*map(delegation, workers)] or [write_file])
    made.instrument = InstrumentationSettings(tracer_provider=provider)
    return made


@pytest.mark.slow
def test_teams_run_by_pydantic_ai():
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(tracekit.DuckDBSpanExporter()))

    def asks(*names):
        return [(f"ask_{name}", {"brief": f"Find {name} for the trip."}) for name in names]

    def writer(name, path, answer):
        return scripted(provider, name, [[("write_file", {"path": path})], answer])

    def run(name, *workers):
        script = [asks(*(worker.name for worker in workers)), "The trip is planned: the fare is 420 euros."]
        scripted(provider, name, script, *workers).run_sync("Plan the trip.")

    run(
        "sound",
        writer("flights", "out/flights.md", FARE),
        writer("hotels", "out/hotels.md", "The inn has a room."),
    )
    run(
        "broken",
        writer("flights", "plan.md", FARE),
        writer("hotels", "plan.md", "The inn has a room."),
        scripted(provider, "visas", ["Sure, I'll look into it."]),
        scripted(provider, "trains", [ConnectionError("down")]),
        scripted(provider, "middle", [asks("fares"), FARE], scripted(provider, "fares", [FARE])),
        scripted(
            provider,
            "tours",
            [asks("guides"), ConnectionError("down")],
            scripted(provider, "guides", ["Two are free."]),
        ),
    )
    provider.shutdown()
    store = tracekit.open(agents={"flights": {"contract": {"scope": ["out"]}}})
    leads = dict(store.sql("SELECT run_id, agent FROM runs").rows())
    serious = {"sound": set(), "broken": set()}
    for row in store.diagnose().findings.iter_rows(named=True):
        if row["severity"] != "info":
            serious[leads[row["run_id"]]].add(row["check"])
    assert sorted(leads.values()) == ["broken", "sound"]
    assert serious["sound"] == set()
    assert serious["broken"] >= {
        "empty-deliverable",
        "lost-in-aggregation",
        "orphan-subtree",
        "out-of-scope-write",
        "pass-through-agent",
        "write-conflict",
    }
