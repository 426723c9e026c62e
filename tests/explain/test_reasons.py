import pytest
from builders import Trace, store_of, uses, write_lines
from explain.support_runs import lie, reasons, support

import tracekit
from tracekit.core import config_loading
from tracekit.explain import wording
from tracekit.explain.traits import Trait
from tracekit.report.screening import Screen


def many(make, count, success, name):
    return [make(id=f"{name}{n}", success=success) for n in range(count)]


def fine(**fields):
    return support(uses("get_order"), **fields)


def test_a_finding_is_set_against_successful_runs():
    store = store_of(
        *many(lie, 4, False, "a"),
        lie(id="b", success=True),
        *many(fine, 2, False, "c"),
        *many(fine, 7, True, "d"),
    )
    why = store.why()
    (reason,) = reasons(why)
    assert (reason.kind, reason.check) == ("finding", "phantom-action")
    assert reason.summary == "In 4 of 6 failed runs (67%) and 1 of 8 successful runs (12%)."
    assert (why.runs, why.failed, why.agents[0].unexplained) == (14, 6, 2)
    assert store.diagnose().why.agents == why.agents == store.session().why().agents


def test_a_finding_as_common_in_successful_runs_explains_nothing():
    store = store_of(
        *(each for make in (lie, fine) for ok in (True, False) for each in many(make, 3, ok, f"{make}{ok}"))
    )
    (agent,) = store.why().agents
    assert (agent.reasons, agent.unexplained) == ([], 6)
    assert store.runs(reason=agent.ruled_out[0].id).height == 6


def test_a_dismissed_finding_is_no_reason():
    store = store_of(lie(success=False))
    store.dismiss(store.diagnose(checks="phantom-action").findings["finding_id"].item())
    assert reasons(store.why()) == []


def test_a_bad_exit_is_a_reason_with_the_cost_of_its_failed_runs():
    traces = [Trace() for _ in range(3)]
    for trace, ending in zip(traces, ("timeout", "timeout", "completed"), strict=True):
        values = {"tracekit.exit_reason": ending, "tracekit.success": ending == "completed"}
        trace.turn(trace.agent(attributes=values), "Done.")
    store = store_of(*traces)
    reason = next(each for each in reasons(store.why()) if each.title == "The run timed out")
    assert (reason.failed, reason.tokens) == (2, 220)
    assert reason.cost_usd == pytest.approx(store.runs(where={"success": False})["cost_usd"].sum())


@pytest.mark.slow
def test_ids_are_an_agents_own_and_the_same_in_every_store():
    runs = [lie(success=False), lie(success=False) | {"agent": "sales"}]
    store = store_of(*runs)
    ids = {agent.agent: agent.reasons[0].id for agent in store.why().agents}
    assert store.runs(reason=ids["sales"])["agent"].to_list() == ["sales"]
    assert store.runs(reason=ids["sales"], agent="support").is_empty()
    assert reasons(tracekit.why(write_lines(runs[:1])))[0].id == ids["support"]
    with pytest.raises(tracekit.TracekitError, match="no reason 'finding-0'"):
        store.runs(reason="finding-0")


def test_the_judge_can_sample_only_the_unexplained_failures():
    store = store_of(lie(success=False), *many(fine, 2, False, "a"), *many(fine, 3, True, "b"))
    options = {"base_url": "http://127.0.0.1:9/v1", "unexplained": True}
    assert store.judge("gpt-4o", **options).estimate.sampled == 2
    with pytest.raises(tracekit.TracekitError, match="no failed run is unexplained"):
        store.judge("gpt-4o", where={"success": True}, **options)


def test_a_shared_page_masks_a_value_that_only_its_name_shows_to_be_secret():
    screen = Screen(config_loading.load(), content=True)
    quoting = wording.Quoting(screen.content, screen.name)
    texts = [
        wording.title(Trait("value", "log_in", "password", "hunter_22"), quoting),
        wording.title(Trait("setting", "password", value="hunter_22"), quoting),
        wording.example(
            Trait("wrong-argument", "log_in", "password"), 3, "no password", '"hunter_22"', quoting
        ),
        wording.example(Trait("extra-write", "log_in"), 3, 'password="hunter_22"', None, quoting),
    ]
    assert [text for text in texts if "password" not in text or "hunter" in text] == []
