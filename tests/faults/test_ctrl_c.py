"""DuckDB calls back into Python for a frame. Random interruptions seldom meet that moment."""

import polars as pl
import pytest
from builders import chat, says, store_of, user, write_lines

pytestmark = pytest.mark.slow


def test_ctrl_c_while_duckdb_asks_for_a_frame_stays_ctrl_c(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    store = store_of(chat(user("Hello"), says("Hi")))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pl.DataFrame, "__arrow_c_stream__", interrupt)
        store.ingest(write_lines([chat(user("Again"), says("Hi"))]))
    assert store.runs().height == 1
