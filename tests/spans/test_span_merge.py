import functools

from hypothesis import given
from hypothesis import strategies as st

from tracekit.core.jsontext import canonical
from tracekit.spans.span import Event, Span, by_trace, merge

values = st.sampled_from([None, True, 1, 1.0, 2, "", "a", "bb", [1], [True], {"k": 1}])
attributes = st.dictionaries(st.sampled_from(["x", "y", "tracekit.revision"]), values)
times = st.none() | st.integers(1, 3)
events = st.builds(Event, st.sampled_from("ab"), st.integers(0, 1), attributes)
spans = st.builds(
    Span,
    st.just("t"),
    st.just("s"),
    parent_id=st.sampled_from([None, "p", "q"]),
    name=st.sampled_from(["", "chat"]),
    start_ns=times,
    end_ns=times,
    status=st.integers(0, 2),
    attributes=attributes,
    events=st.lists(events, max_size=2),
    source=st.sampled_from(["", "a", "b"]),
)


@given(st.lists(spans, min_size=2, max_size=4), st.randoms(use_true_random=False))
def test_neither_order_nor_repeats_change_a_merge(versions, random):
    shuffled = random.sample(versions * 3, 3 * len(versions))
    assert canonical(functools.reduce(merge, versions * 2)) == canonical(functools.reduce(merge, shuffled))


def test_equal_numbers_of_different_types_merge_alike():
    a, b = (Span("t", "s", attributes={"x": value}) for value in (1, True))
    assert canonical(merge(a, b)) == canonical(merge(b, a))


def test_a_higher_revision_replaces_a_lower_one():
    old = Span("t", "s", attributes={"tracekit.revision": 1, "gone": "x"})
    new = Span("t", "s", attributes={"tracekit.revision": 2})
    assert merge(old, new) == merge(new, old) == new


def test_one_span_id_in_two_traces_is_two_spans():
    found = by_trace([Span("t", "s"), Span("u", "s"), Span("t", "s")])
    assert {trace: list(spans) for trace, spans in found.items()} == {"t": ["s"], "u": ["s"]}
