import copy

import pytest
import transcripts as logs
from builders import user
from derive.support import from_spans, lines, read
from hypothesis import given
from hypothesis import strategies as st

from tracekit.read.files import Unrecognised

LOGS = {
    "claude-code": logs.CLAUDE,
    "codex": logs.CODEX,
    "atif": [logs.atif("main", logs.atif_step("a", results=[{"content": "ok"}]))],
    "swe-agent": [logs.swe("submitted", "ls")],
    "mini-swe-agent": [logs.mini("Submitted")],
    "openhands": logs.OPENHANDS,
    "openhands-sdk": logs.OPENHANDS_SDK,
    "inspect": [logs.EVAL | {"samples": [logs.sample()]}],
    "exchanges": [logs.exchange([user("Go.")], logs.completion("1", logs.calling("a")))],
}
ODD = [None, True, -1, 1e300, "", "x", [], [None], {}, {"a": []}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
@given(place=st.integers(0, 500), odd=st.sampled_from(ODD))
def test_a_field_of_the_wrong_type_never_gives_a_traceback_or_a_broken_run(name, place, odd):
    records = copy.deepcopy(LOGS[name])
    found = list(places(records))
    holder, key = found[place % len(found)]
    holder[key] = odd
    try:
        spans, _ = read(lines(*records))
    except Unrecognised:
        return
    worked = {span.trace_id for span in spans if span.name.startswith("chat")}
    assert worked <= {run.trace_id for run in from_spans(spans).runs}
