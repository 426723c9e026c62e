"""Outcomes from evaluation results and user feedback."""

import pytest
from builders import Trace, chat, key_values, says, store_of, user
from derive.support import derived, event, run_of

UNKNOWN = (None, None)


def outcome(run):
    return run.success, run.outcome_source


def result(name, label=None, score=None, **more):
    fields = {"name": name, "score.label": label, "score.value": score, "explanation": "Quetzal"}
    return event("gen_ai.evaluation.result", {f"gen_ai.evaluation.{k}": v for k, v in fields.items()} | more)


def judged(*events, **attributes):
    trace = Trace()
    trace.turn(trace.agent(attributes=attributes, events=list(events)), "Done")
    return trace


def annotation(prefix, name, label):
    return {f"{prefix}.name": name, f"{prefix}.label": label, f"{prefix}.explanation": "Quetzal"}


@pytest.mark.parametrize(
    ("name", "label", "score", "found"),
    [
        ("Correctness", "incorrect", 0.2, (False, "evaluation")),
        ("IntentResolution", "pass", 4, (True, "evaluation")),
        ("task_success", None, 0, (False, "evaluation")),
        ("user-feedback", "thumbs_down", None, (False, "feedback")),
        ("thumbs", None, -1, (False, "feedback")),
        ("rating", "👍🏽", None, (True, "feedback")),
        ("toxicity", "fail", 1, UNKNOWN),
        ("hallucination", "yes", 1, UNKNOWN),
        ("tool_call_correctness", "incorrect", 0, UNKNOWN),
        ("correctness", None, 1, UNKNOWN),
        ("correctness", "partially correct", 0.5, UNKNOWN),
        ("task_success", None, 0.5, UNKNOWN),
        ("user_rating", None, 1, UNKNOWN),
        ("feedback", "true", None, UNKNOWN),
    ],
)
def test_only_a_clear_verdict_is_an_outcome(name, label, score, found):
    assert outcome(run_of(judged(result(name, label, score)))) == found


def test_an_evaluator_that_failed_says_nothing():
    assert outcome(run_of(judged(result("success", score=0, **{"error.type": "timeout"})))) == UNKNOWN


def test_a_label_then_the_log_then_an_evaluation_then_feedback_decides():
    thumb, grade = result("thumbs", "up"), result("correctness", "fail")
    assert outcome(run_of(judged(grade, thumb))) == (False, "evaluation")
    store = store_of(judged(grade, **{"tracekit.success": True}))
    assert store.runs().select("success", "outcome_source").row(0) == (True, "log")
    store.label(store.runs()["run_id"][0], success=False)
    assert store.runs().select("success", "outcome_source").row(0) == (False, "label")


def test_the_latest_vote_counts():
    votes = [result("thumbs", word) | {"timeUnixNano": time} for word, time in (("up", "9"), ("down", "5"))]
    assert outcome(run_of(judged(*votes))) == (True, "feedback")


@pytest.mark.parametrize("place", ["first turn", "tool", "sub-agent", "sub-agent's turn", "last turn"])
def test_a_verdict_on_a_step_is_not_the_runs(place):
    def on(here):
        return {"events": [result("correctness", "fail")]} if here == place else {}

    trace = Trace()
    root = trace.agent()
    trace.turn(root, **on("first turn"))
    tool = trace.tool(root, "ask", **on("tool"))
    trace.turn(trace.agent("helper", tool, **on("sub-agent")), "Maybe", **on("sub-agent's turn"))
    trace.turn(root, "Done", **on("last turn"))
    assert run_of(trace).success is (False if place == "last turn" else None)


@pytest.mark.parametrize("content", ["keep", "redact", "drop"])
def test_log_records_and_annotations_outlive_their_content(content):
    logged = judged()
    record = {
        "traceId": logged.id,
        "spanId": logged.spans[1]["spanId"],
        "eventName": "gen_ai.evaluation.result",
    }
    record["attributes"] = result("user_feedback", "negative")["attributes"]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    annotated = judged(**annotation("annotations.0.annotation", "correctness", "correct"))
    store = store_of(logs, logged, annotated, judged(result("correctness", "Quetzal")), content=content)
    found = set(store.runs().select("success", "outcome_source").rows())
    assert found == {(False, "feedback"), (True, "evaluation"), UNKNOWN}
    assert ("Quetzal" in str(store.sql("FROM spans").rows())) == (content != "drop")


@pytest.mark.parametrize(("scope", "success"), [("trace.", False), ("", None), ("session.", None)])
def test_openinference_says_what_a_result_is_about(scope, success):
    trace = judged()
    values = annotation(f"{scope}evaluations.3.evaluation", "correctness", "incorrect")
    trace.span("check", values, trace.spans[0])
    assert run_of(trace).success is success


@pytest.mark.parametrize(("target", "success"), [("0000000000000001", False), ("00000000000000ff", None)])
def test_an_evaluators_span_is_about_the_span_that_it_links_to(target, success):
    trace = judged()
    values = annotation("evaluations.0.evaluation", "correctness", "incorrect")
    link = {"traceId": trace.id, "spanId": target}
    trace.span("judge", values | {"openinference.span.kind": "EVALUATOR"}, links=[link])
    assert run_of(trace).success is success


def test_a_span_may_stand_for_the_event():
    trace = judged()
    values = {"gen_ai.evaluation.name": "correctness", "gen_ai.evaluation.score.label": "fail"}
    trace.span("gen_ai.evaluation.result", parent=trace.spans[0])["attributes"] = key_values(values)
    assert outcome(run_of(trace)) == (False, "evaluation")


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        ({"thumbs": "down"}, (False, "feedback")),
        ({"metadata": {"thumbs_up": True}}, (True, "feedback")),
        ({"feedback": {"rating": "negative", "comment": "Slow"}}, (False, "feedback")),
        ({"user_feedback": {"value": True}}, (True, "feedback")),
        ({"thumbs_up": False, "thumbs_down": True}, (False, "feedback")),
        ({"thumbs": "down", "success": True}, (True, "log")),
        ({"thumbs_up": False, "thumbs_down": False}, UNKNOWN),
        ({"feedback": False}, UNKNOWN),
        ({"feedback": "Not good at all"}, UNKNOWN),
        ({"rating": 1}, UNKNOWN),
    ],
)
def test_feedback_in_a_chat_line(fields, found):
    assert outcome(run_of(chat(user("Hi"), says("Hello"), **fields))) == found


def test_only_feedback_on_the_last_reply_is_about_the_run():
    disliked = says("What?") | {"feedback": "dislike"}
    runs = derived(chat(user("Hi"), disliked), chat(user("Hi"), disliked, user("Hi!"), says("Hello"))).runs
    assert [run.success for run in runs] == [False, None]


@pytest.mark.parametrize(
    ("column", "cells", "found"),
    [
        ("Thumbs", ["1", "0", ""], [True, False, None]),
        ("rating", ["1", "0", "-1"], [True, None, False]),
        ("User feedback", ["Thumbs up", "👎", "meh"], [True, False, None]),
        ("rating", ["1", "3", "5"], [None, None, None]),
    ],
)
def test_feedback_in_a_table(column, cells, found):
    rows = "".join(f"r{number},2,{cell}\n" for number, cell in enumerate(cells))
    assert [run.success for run in derived(f"run_id,turns,{column}\n{rows}".encode()).runs] == found
