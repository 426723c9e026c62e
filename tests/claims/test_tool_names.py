"""What a tool's name says of it."""

import pytest

from tracekit.lexicon.tools import describe


@pytest.mark.parametrize("name", ["exec_command", "shell_command", "run_command", "bash"])
def test_shells_are_known_and_book_nothing(name):
    assert describe(name).is_shell and "book" not in describe(name).actions


@pytest.mark.parametrize("name", ["list_command", "delete_command", "book_flight"])
def test_other_tools_are_no_shells(name):
    assert not describe(name).is_shell


@pytest.mark.parametrize(
    ("name", "writes"),
    [("post_review", True), ("review_post", False), ("track_parcel", False), ("play_track", True)],
)
def test_a_word_that_is_verb_or_noun_goes_by_its_place(name, writes):
    assert bool(describe(name).actions) == writes
