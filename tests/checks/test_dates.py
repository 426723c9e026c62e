"""An agent that changes a past item when the user meant an upcoming one."""

from builders import chat, says, store_of, user, uses

TODAY = {"role": "system", "content": "Today is Monday, 2026-05-11."}


def cancelling(request, start, prompt=TODAY, **record):
    found = uses(
        "list_events", {}, [{"id": "E-1", "start": f"{start}T09:00", "created_at": "2026-01-02"} | record]
    )
    return [prompt, user(request), found, uses("delete_event", {"event_id": "E-1"}), says("Done.")]


def test_acted_on_past_item():
    cases = {
        "past": cancelling("Cancel my next dentist appointment.", "2026-04-02"),
        "ahead": cancelling("Cancel my next dentist appointment.", "2026-06-02"),
        "today": cancelling("Cancel my next dentist appointment.", "2026-05-11"),
        "recurring": cancelling("Cancel my next dentist appointment.", "2026-04-02", recurrence="monthly"),
        "a time, not a thing": cancelling("Drop the old meeting, I'll redo it next week.", "2026-04-02"),
        "no date known": cancelling(
            "Cancel my next meeting.", "2026-04-02", TODAY | {"content": "Be brief."}
        ),
    }
    store = store_of(*(chat(*parts, id=name) for name, parts in cases.items()))
    found = store.diagnose(checks="acted-on-past-item").findings.join(store.runs(), on="run_id")
    assert found["source_id"].to_list() == ["past"]
    assert '"2026-04-02"' in found["message"].item()
