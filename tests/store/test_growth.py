"""Many small writes, each from a store opened anew."""

import pytest
from builders import Trace, otlp, write_lines

import tracekit
from tracekit.core.config import Settings
from tracekit.record.inbox import encode_span
from tracekit.spans.span import Span
from tracekit.store import database
from tracekit.store.drain import once


def drain(number):
    store = database.Database(Settings())
    span = Span(f"{number:032x}", "1" * 16, name="chat", attributes={"gen_ai.operation.name": "chat"})
    store.inbox.write([encode_span(span)])
    once.sync(store)


def ingest(number):
    trace = Trace()
    trace.turn(trace.agent(), f"Point {number}.")
    tracekit.open().ingest(write_lines([otlp(trace.spans)]))


@pytest.mark.slow
@pytest.mark.parametrize("write", [drain, ingest])
def test_a_trickle_does_not_grow_the_store_with_every_write(monkeypatch, write):
    monkeypatch.setattr(database, "_BATCHES_PER_MERGE", 2)
    sizes = []
    for number in range(1, 15):
        write(number)
        sizes.append(database.Database(Settings()).path.stat().st_size)
    assert sizes[-1] < 1.5 * max(sizes[:5])
    assert tracekit.open().runs().height == 14
