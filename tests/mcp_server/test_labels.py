import contextlib
import shutil

import pytest
from builders import chat, says, store_of, user
from mcp_server.support import assistant_of, refund

import tracekit
from tracekit.core.errors import TracekitError

LABEL = {"run": "sum", "cause": "Wrong  arithmetic", "evidence": "It said five.", "step": 2, "mode": "3.2"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    wrong = chat(user("What is 2 + 2?"), says("5"), id="sum", agent="tutor", success=False)
    with contextlib.chdir(tmp_path_factory.mktemp("labels")):
        store = store_of(wrong, refund("good"), refund("unknown", success=None))
        store.diagnose()
        return store.path


@pytest.fixture
def store(original):
    return tracekit.open(shutil.copy(original, "copy.duckdb"))


@pytest.fixture
def assistant(store):
    with assistant_of(store, allow_labels=True) as connected:
        yield connected


def stored(store):
    return store.sql("SELECT kind, key, value FROM labels ORDER BY ALL").rows()


@pytest.mark.slow
def test_a_label_is_shown_as_model_labelled_and_changes_no_count(store, assistant):
    assert not assistant.tools()["label_run"].annotations.read_only_hint
    before = store.why().to_dict(), store.diagnose().to_dict()
    assistant.ask("label_run", **LABEL)
    assert [row[:2] for row in stored(store)] == [("verdict", "model-labelled:3.2")]
    assert (
        "Model-labelled, not confirmed: wrong arithmetic; mode 3.2; step 2; It said five."
        in assistant.ask("read_run", run="sum")
    )
    assert "model-labelled: wrong arithmetic" in assistant.ask("find_runs", reason="unexplained")
    assert "- wrong arithmetic (1 run)" in assistant.ask("why")
    assert (store.why().to_dict(), store.diagnose().to_dict()) == before


def test_a_persons_labels_outlast_saving_replacing_and_removing(store, assistant):
    store.label("sum", success=False, modes={"3.2": False})
    theirs = stored(store)
    assistant.ask("label_run", **LABEL)
    assert "in place of the earlier" in assistant.ask("label_run", **LABEL | {"mode": ""})
    assert [key for _, key, _ in set(stored(store)) - set(theirs)] == ["model-labelled:other"]
    assert "Labelled by a person: task failed; 3.2 absent" in assistant.ask("read_run", run="sum")
    assert "Removed" in assistant.ask("label_run", run="sum", remove=True)
    assert stored(store) == theirs


def test_validate_takes_it_neither_for_truth_nor_for_the_judge(store, assistant):
    before = store.validate(modes=["3.2"])
    assistant.ask("label_run", **LABEL)
    after = store.validate(modes=["3.2"])
    assert after.scores.equals(before.scores)
    assert "Not counted as truth: what an assistant said of 1 run (model-labelled)." in after.notes
    with pytest.raises(TracekitError, match="the judge has given no verdict"):
        store.validate(judge=True)


@pytest.mark.parametrize(("names", "left"), [(["model-labelled"], ["team"]), ([], [])])
def test_a_person_can_remove_it(store, assistant, names, left):
    store.label("sum", team="maths")
    assistant.ask("label_run", **LABEL)
    store.label("sum", names, remove=True)
    assert [key for _, key, _ in stored(store)] == left


def test_its_evidence_is_masked_and_goes_when_content_is_pruned(store, assistant):
    assistant.ask("label_run", **LABEL | {"evidence": "It said five to ann@example.com."})
    assert "said five" in stored(store)[0][2]
    assert "ann@" not in stored(store)[0][2]
    store.prune(content_only=True, everything=True)
    assert "said five" not in stored(store)[0][2]
    assert "wrong arithmetic; mode 3.2" in assistant.ask("read_run", run="sum")


def test_a_bad_label_is_refused_and_saves_nothing(store, assistant):
    for change, message in (
        ({"run": "good"}, "known to have failed"),
        ({"run": "unknown"}, "known to have failed"),
        ({"run": "nope"}, "there is no run"),
        ({"step": 3}, "the run has 2 steps"),
        ({"mode": "9.9"}, "1.3 step repetition"),
        ({"evidence": " "}, "needs a cause and evidence"),
        ({"cause": "x" * 81}, "at most 80 characters"),
    ):
        assert message in assistant.error("label_run", **LABEL | change)
    assert stored(store) == []
