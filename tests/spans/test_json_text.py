"""The quick look at a text's opening never hides JSON, nor a framework's envelope."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit.core.jsontext import loads, parsed
from tracekit.spans import attrs, content
from tracekit.spans.span import Span

LEAVES = st.none() | st.booleans() | st.integers(-9, 9) | st.floats() | st.text(max_size=2)
VALUES = st.lists(LEAVES | st.just([]) | st.just({}), max_size=1) | st.dictionaries(
    st.text(max_size=2), LEAVES
)


@given(VALUES, st.sampled_from([None, 1, "\t"]), st.sampled_from(["", " ", "\r\n"]))
def test_any_array_or_object_is_parsed(value, indent, margin):
    text = margin + json.dumps(value, indent=indent)
    assert parsed(text) == loads(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "tool", "content": "Sent", "tool_call_id": "c1"}',
        '{"type": "tool", "content": "Sent", "tool\\u005fcall_id": "c1"}',
        '{"output": "Sent", "kwargs": {}}',
        '{"content": "Sent", "tool_name": "send", "raw_input": {}}',
    ],
)
def test_a_result_is_taken_out_of_its_envelope(text):
    assert content.tool_result(Span("", "", attributes={attrs.CALL_RESULT: text})).text == "Sent"
