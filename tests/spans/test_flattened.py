"""Parsing only the new end of a repeated input gives what parsing all of it does."""

from hypothesis import given
from hypothesis import strategies as st

from tracekit.spans.flattened import Inputs, unflatten
from tracekit.spans.messages import read_messages

NUMBERS = st.sampled_from(["0", "1", "01", "2", "10", "3x"])
FIELDS = st.sampled_from(["role", "content", "tool_calls.0.tool_call.function.name"])
KEYS = st.builds("in.{}.message.{}".format, NUMBERS, FIELDS)
VALUES = st.sampled_from(["user", "assistant", "Hi", "__REDACTED__"])


@given(st.lists(st.tuples(st.booleans(), st.dictionaries(KEYS, VALUES, max_size=3)), max_size=6))
def test_each_input_is_read_as_if_it_were_the_first(calls):
    inputs, values = Inputs(), {}
    for goes_on, more in calls:
        values = (values if goes_on else {}) | more
        assert inputs.read(values, "in.") == read_messages(unflatten(values, "in."))
