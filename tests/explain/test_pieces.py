import json

import pytest
from builders import store_of, uses
from explain.support_runs import drawn, lie, reasons, skips_policy, support

from tracekit.cli import output
from tracekit.explain import pieces


def refunds():
    """Each task's runs are spread over the log, so its successes are in other pieces than its failures."""
    for trial in range(6):
        for task in range(8):
            order = f"A-{task + 100 * (trial in (1, 4))}"
            outcome = {"success": trial != 1} if trial < 4 else {}
            run = support(
                uses("cancel_order", {"order": order}), id=f"r{task}-{trial}", task_id=task, **outcome
            )
            yield run | {"agent": "orders"}


@pytest.mark.slow
def test_many_small_pieces_give_the_same_answer_as_one(monkeypatch):
    expected = {"expected": [{"tool": "update_address", "arguments": {"city": "Oslo"}}]}
    store = store_of(
        *drawn(200, skips_policy, labelled=lambda number: number % 5),
        *refunds(),
        *(lie(id=f"lie{n}", success=False, **expected) for n in range(4)),
    )
    whole = store.why()
    monkeypatch.setattr(pieces, "SIZE", 100)
    cut = store.why()
    assert {each.kind for each in reasons(whole)} == {"finding", "expectation", "pattern"}
    assert "The agent used other arguments than successful runs of the task" in [
        each.title for each in reasons(cut)
    ]
    assert cut.to_dict() == whole.to_dict()
    assert cut.unexplained == whole.unexplained
    assert all(cut.run_ids(each.id) == whole.run_ids(each.id) for each in reasons(whole))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("slices", [[], [[{"signs": []}, {"signs": ["a]"]}], [{"signs": ["[]"]}]]])
def test_json_in_slices_is_the_same_as_at_once(capsys, monkeypatch, indent, slices):
    monkeypatch.setattr("sys.stdout.isatty", lambda: bool(indent))
    output.as_long_json({"notes": [], "review": []}, slices)
    value = {"notes": [], "review": [item for items in slices for item in items]}
    assert capsys.readouterr().out == json.dumps(value, indent=indent) + "\n"
