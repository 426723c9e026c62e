"""The code of a generated test. No text from a trace ever goes into it."""

from __future__ import annotations

from tracekit.cases.building import Draft

_TEMPLATE = '''\
"""A regression test made by `tracekit case`. The run's messages and tool results are in the .json file."""

from pathlib import Path

from tracekit.testing import Case


def run_agent(case):
    """Fill this in: send the user's messages to your agent, with its tools replaced. It may be async.

    For example:

        agent = make_agent(tools=[case.tool(find_order), case.tool(issue_refund)])
        for message in case.messages:
            agent.send(message)

    `case.tool(function)` looks like your tool but gives the recorded results. Where your code runs
    tools by name, use `case.call(name, arguments)`. A call that was not recorded fails the test.
    """
    raise NotImplementedError


def test_the_incident_does_not_recur(agent_trace):
    case = Case(Path(__file__).with_suffix(".json"))
    case.run(run_agent)

'''


def of(draft: Draft) -> str:
    assertions = []
    if draft.checks:  # These ids come from the registry of checks.
        ids = ", ".join(
            f'"{id}"' if id.replace("-", "_").isidentifier() else ascii(id) for id in draft.checks
        )
        assertions.append(f"assert_no_findings(checks=[{ids}], case=case)")
    assertions.append("assert_ended_normally()")
    if draft.data.expected is not None:
        assertions.append("assert_expected_calls(case.expected)")
    return _TEMPLATE + "".join(f"    agent_trace.{each}\n" for each in assertions)
