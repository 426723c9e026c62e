"""The moment at which a prune's copy takes the store's place is too short for random kills to be sure to meet."""

import subprocess
import sys

import pytest
from builders import chat, says, store_of, user

pytestmark = pytest.mark.slow

KILLED_AFTER_THE_SWAP = """
import os, pathlib, sys, tracekit

def replace_and_die(draft, path):
    os.replace(draft, path)
    if str(path) == sys.argv[1]:
        os._exit(9)

pathlib.Path.replace = replace_and_die
tracekit.open(sys.argv[1]).prune(agent="old")
"""


def test_the_store_opens_after_a_kill_right_after_the_swap():
    store = store_of(*(chat(user("Hello"), says("Hi"), agent=name) for name in ("old", "new")))
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_THE_SWAP, store.path]).returncode == 9
    assert store.runs()["agent"].to_list() == ["new"]
