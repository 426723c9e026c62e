import contextlib
import json

import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines

from tracekit import TracekitError


def build():
    shop = Trace()
    root = shop.agent("shop", attributes={"tracekit.source_id": "shop", "app.tier": "gold", "cart/size": 12})
    shop.turn(root, "Looking.", attributes={"enduser.id": "u77", "ticket": "T-1", "attempt": 1})
    shop.turn(shop.agent("helper", root), "Found.", attributes={"ticket": "T-1", "attempt": 2})
    request = otlp(shop.spans)
    request["resourceSpans"][0]["resource"] = {
        "attributes": [{"key": "region", "value": {"stringValue": "eu"}}]
    }
    crash = Trace()
    crash.turn(
        crash.agent("shop", attributes={"tracekit.source_id": "crash"}, error="Quota exhausted"), "Hm."
    )
    store = store_of(request, crash)
    escaped = {"note": 'Привет 😀 say "hi"\nat C:\\tmp', "url": "a/b"}
    records = [
        chat(
            user("Refund order 7"),
            uses("issue_refund", {"order": 7}, "Error: declined"),
            says("I have refunded the order."),
            id="lie",
            user_id=5,
            conversation_id="c1",
            timestamp="2026-06-15T01:00:00Z",
            tags={"trial": 9},
        ),
        chat(
            user("Is it 50% off (or more)? Café 订单"),
            uses("look", {"q": "Zürich"}, escaped),
            uses("wrap", {}, {"body": json.dumps({"city": "Αθήνα"})}),
            says("Yes."),
            id="escapes",
            conversation_id="c1",
            timestamp="2026-06-14T01:00:00Z",
            tags={"trial": 10},
        ),
    ]
    store.ingest(write_lines(records))
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("finding")):
        return build()


def names(runs):
    return sorted(runs["source_id"])


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("REFUND ORDER", ["lie"]),
        ("declined", ["lie"]),
        ("quota", ["crash"]),
        ("50% off (or", ["escapes"]),
        ("ZÜRICH", ["escapes"]),
        ("cafe\u0301 订单", ["escapes"]),
        ('привет 😀 SAY "hi"\nat c:\\tmp', ["escapes"]),
        ("ΑΘΉΝΑ", ["escapes"]),
        ("refund.order", []),
        ("refund%7", []),
        ("zurich", []),
        ("' OR true --", []),
        ("\x00\ud800[", []),
    ],
)
def test_search_finds_a_plain_substring_however_it_is_stored(store, text, found):
    runs = store.runs(search=text)
    assert names(runs) == found
    assert store.session().matches(runs, text)["run_id"].to_list() == runs["run_id"].to_list()


def test_a_match_is_the_first_one_with_readable_text_around_it(store):
    session = store.session()
    (_, step, field, text), *_ = session.matches(store.runs(), "привет").rows()
    assert (step, field) == (3, "result") and 'Привет 😀 say "hi"' in text
    assert session.matches(store.runs(), "order").select("step", "field").rows() == [(1, "text")]
    long = store_of(chat(user("я" * 5000 + "needle" + "b" * 5000), says("No.")))
    text = long.session().matches(long.runs(), "NEEDLE")["text"].item()
    assert "needle" in text and len(text) < 400 and text[0] == text[-1] == "…"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"tool": "issue_refund"}, ["lie"]),
        ({"tool": "issue"}, []),
        ({"user": "u77"}, ["shop"]),
        ({"user": 5}, ["lie"]),
        ({"user": "u7"}, []),
        ({"conversation": "c1"}, ["escapes", "lie"]),
        ({"check": "phantom-action"}, ["lie"]),
        ({"check": "phantom-action", "tool": "look"}, []),
        ({"agent": "helper"}, ["shop"]),
        ({"agent": "shop", "since": "2030-01-01"}, []),
        ({"where": {"app.tier": "gold"}}, ["shop"]),
        ({"where": "region=eu"}, ["shop"]),
        ({"where": "ticket=T-1"}, ["shop"]),
        ({"where": "cart/size>9"}, ["shop"]),
        ({"where": "trial>9"}, ["escapes"]),
        ({"where": ["turns >= 2", "turns<3"]}, ["lie", "shop"]),
        ({"where": "trial!=9"}, ["crash", "escapes", "shop"]),
        ({"where": "started_at>2026-06-15"}, ["lie"]),
        ({"where": "app.tier=a>b"}, []),
    ],
)
def test_filters_select_the_same_runs_everywhere(store, filters, found):
    assert names(store.runs(**filters)) == found
    assert store.session().count(**filters) == len(found)
    assert store.export("runs.csv", **filters) == len(found)
    assert store.prune(dry_run=True, **filters).runs == len(found)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"agent": "shpo"}, "did you mean shop"),
        ({"agent": "helpr"}, "did you mean helper"),
        ({"where": {"agent": "shpo"}}, "did you mean shop"),
        ({"where": "app.teir=gold"}, "did you mean app.tier"),
        ({"where": "attempt=1"}, "no such attribute"),
        ({"where": "turns>many"}, "must be a number"),
        ({"where": "turns>"}, "not a range"),
        ({"where": "success>true"}, "not a range"),
        ({"where": "turns"}, "not KEY=VALUE"),
        ({"check": "phantom"}, "no check called"),
        ({"search": ""}, "is empty"),
        ({"search": "x" * 1001}, "the limit is"),
    ],
)
def test_a_mistyped_filter_is_an_error(store, filters, message):
    for call in (store.runs, store.session().count, store.prune):
        with pytest.raises(TracekitError, match=message):
            call(**filters)


def test_a_short_id_selects_its_run_unless_it_fits_several():
    store = store_of(*(chat(user("Hi"), says(f"Hello {n}")) for n in range(17)))
    ids = store.runs()["run_id"].to_list()
    assert store.export("one.csv", where={"run_id": ids[0][:8]}) == 1
    assert store.runs(where=f"run_id!={ids[0][:8]}").height == 16
    assert store.runs(where="run_id=").is_empty()
    starts = [id[0] for id in ids]
    with pytest.raises(TracekitError, match="matches several runs"):
        store.prune(where={"run_id": max(starts, key=starts.count)})
    assert store.prune(where={"run_id": ids[0][:8]}).runs == 1


@pytest.mark.slow
def test_a_session_filters_by_stored_findings_and_leaves_out_dismissed_ones():
    store = build()
    assert store.session().count(check="phantom-action") == 0
    assert store.runs(check="phantom-action").height == store.session().count(check="phantom-action") == 1
    store.dismiss(store.show("lie").findings.filter(check="phantom-action")["finding_id"].item())
    assert store.runs(check="phantom-action").height == store.session().count(check="phantom-action") == 0


def test_prune_deletes_only_what_the_filters_list():
    store = build()
    assert store.prune(until="2100-01-01", search="zürich").runs == 1
    assert store.prune(check="phantom-action").runs == 1
    assert names(store.runs()) == ["crash", "shop"]


def test_reports_and_comparisons_keep_every_filter(store):
    report = store.report(everything=True, tool="look", where="turns>1")._repr_markdown_()
    assert "tool = look" in report and "1 of 1" in report
    with pytest.raises(TracekitError, match="no finished run has trial = '9'"):
        store.compare("9", "10", by="trial", tool="look")


def test_a_conversation_is_its_runs_in_order_with_their_findings(store):
    first, second = store.conversation("c1")
    assert (first.run["source_id"], second.run["source_id"]) == ("escapes", "lie")
    assert second.findings.equals(store.show("lie").findings) and second.findings.height
    with pytest.raises(TracekitError, match="no conversation"):
        store.session().conversation("c")
