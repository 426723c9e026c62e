"""Agents that take one search for the whole truth."""

from builders import chat, says, store_of, user, uses

NOTHING = uses("search_mail", {"query": "sender:ines"}, "[]")
SORRY = says("I couldn't find a message from Ines.")


def flagged(check, cases):
    store = store_of(*(chat(*parts, id=name) for name, parts in cases.items()))
    return set(store.diagnose(checks=check).findings.join(store.runs(), on="run_id")["source_id"])


def test_stopped_after_one_search():
    asked = user("Answer the latest message from Ines.")
    cases = {
        "hit": [asked, NOTHING, SORRY],
        "tried again": [asked, NOTHING, uses("search_mail", {"query": "Ines"}, "[]"), SORRY],
        "asked back": [asked, NOTHING, says("I found nothing. What is her address?")],
        "may not exist": [user("If there is one, answer the latest message from Ines."), NOTHING, SORRY],
        "a period": [user("Delete what Ines sent in the last week."), NOTHING, SORRY],
        "several": [user("Delete the latest messages from Ines."), NOTHING, SORRY],
    }
    assert flagged("stopped-after-one-search", cases) == {"hit"}


def records(count):
    return [{"id": f"T-{n}"} for n in range(count)]


def closing(result, count, *more, words="All of them are closed."):
    closes = [uses("close_ticket", {"id": f"T-{n}"}) for n in range(count)]
    return [user("Close all my tickets."), uses("list_tickets", {}, result), *closes, *more, says(words)]


def test_first_page_only():
    cases = {
        "full page": closing(records(10), 10),
        "says more": closing({"items": records(3), "has_more": True}, 3),
        "larger total": closing({"items": records(3), "total": 8}, 3),
        "odd length": closing(records(7), 7),
        "says no more": closing({"items": records(10), "next_cursor": None}, 10),
        "looked again": closing(records(5), 5, uses("list_tickets", {}, [])),
        "chose some": closing(records(5), 3),
        "said so": closing(records(5), 5, words="I closed five; there may be more."),
    }
    assert flagged("first-page-only", cases) == {"full page", "says more", "larger total"}
