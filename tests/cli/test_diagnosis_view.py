"""What `diagnose` prints without --all, and when it gives advice."""

import json

from builders import Trace, chat, otlp, says, user, uses, write_lines


def false_claim(agent):
    refund = uses("issue_refund", {"order": 7}, "Error: declined")
    return chat(user("Refund order 7"), refund, says("I have refunded the order."), agent=agent)


def retries(agent):
    calls = (uses("fetch", {"page": 1}, "Error: forbidden") for _ in range(4))
    return chat(user("Read page 1"), *calls, says("I could not read it."), agent=agent)


def growing_prompt():
    trace = Trace()
    root = trace.agent("reader")
    for turn in (1, 2, 3):
        trace.turn(root, f"Part {turn}.", usage=(turn * 500, 10))
    return otlp(trace.spans)


def test_every_error_is_shown_without_all(tk):
    agents = [f"agent{n}" for n in range(12)]
    log = write_lines([*map(false_claim, agents), retries("crawler")])
    out = tk("diagnose", log).out
    assert [agent for agent in agents if f"ERROR {agent}:" not in out] == []
    assert out.count("1 of 1 claim to have used issue_refund was false.") == 12
    assert "WARNING crawler" not in out and "(crawler, warning)" in out
    assert "WARNING crawler" in tk("diagnose", log, "--all").out


def test_a_measurement_comes_with_no_advice(tk):
    log = write_lines([growing_prompt() for _ in range(30)])
    out = tk("diagnose", log, "--all").out
    assert "no problems found" in out and "The prompt grows by 500 tokens per turn" in out
    assert "Fix:" not in out and "caching" not in out
    [finding] = json.loads(tk("diagnose", log, "--json").out)["findings"]
    assert (finding["check"], finding["advice"]) == ("quadratic-context", "")


def test_a_measurement_raised_to_a_warning_comes_with_advice(tk, tmp_path):
    config = tmp_path / "strict.toml"
    config.write_text('[checks.quadratic-context]\nseverity = "warning"\n')
    log = write_lines([growing_prompt() for _ in range(30)])
    assert "Fix: Turn on prompt caching" in tk("diagnose", log, "--config", config).out
