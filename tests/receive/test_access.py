import importlib.util
import socket
from pathlib import Path

import pytest
from receive.support import JSON, Receiver, a_run, as_json

import tracekit
from tracekit.checks import registry
from tracekit.core.config import Settings
from tracekit.diagnosis import execution
from tracekit.receive import access


class WouldListen(Exception):
    pass


@pytest.fixture
def nothing_binds(monkeypatch):
    def listen(host, port, flag):
        raise WouldListen(host)

    monkeypatch.setattr(access, "listen", listen)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "0", "192.0.2.1", "127.0.0.1.invalid"])
@pytest.mark.parametrize("token", [None, " \n"])
def test_another_address_needs_a_token_before_anything_is_bound(nothing_binds, host, token):
    with pytest.raises(tracekit.TracekitError, match="TRACEKIT_TOKEN"):
        tracekit.serve(host=host, token=token)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("given", "host"),
    [
        ({}, "127.0.0.1"),
        ({"host": "localhost"}, "127.0.0.1"),
        ({"host": "[::1]"}, "::1"),
        ({"host": "0.0.0.0", "token": "sesame"}, "0.0.0.0"),
        ({"host": "0.0.0.0", "allow_unauthenticated": True}, "0.0.0.0"),
    ],
)
def test_what_the_guard_lets_through(nothing_binds, given, host):
    with pytest.raises(WouldListen) as passed:
        tracekit.serve(**given)
    assert passed.value.args == (host,)


def test_grpc_without_its_extra_names_the_cure(nothing_binds, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(tracekit.TracekitError, match=r"tracekit-agents\[grpc\]"):
        tracekit.serve(grpc_port=0)


def test_only_the_token_opens_and_it_is_never_shown_or_stored(tmp_path):
    with Receiver(tmp_path, TRACEKIT_TOKEN="open-sesame\n") as receiver:
        for header in ("", "open-sesame", "Bearer open-sesam", "Basic open-sesame", "Bearer \xe9"):
            response = receiver.request(as_json(a_run()), JSON | {"Authorization": header})
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert (
            receiver.request(as_json(a_run()), JSON | {"Authorization": "bearer open-sesame"}).status == 200
        )
        assert receiver.health()["status"] == "ok"
    assert receiver.rows("SELECT count(*) FROM runs") == [(1,)]
    assert "sesam" not in receiver.printed
    assert [path for path in tmp_path.rglob("*") if path.is_file() and b"sesam" in path.read_bytes()] == []


def test_printed_settings_hide_the_token():
    shown = str(Settings(token="sesame", db="my.duckdb"))
    assert ("sesame" in shown, "db='my.duckdb'" in shown) == (False, True)


def test_a_new_token_keeps_stored_findings():
    check = registry.chosen((), Settings())[0]
    assert execution.key_of(check, Settings(token="sesame")) == execution.key_of(check, Settings())


@pytest.mark.parametrize(("argument", "flag"), [("port", "--port"), ("grpc_port", "--grpc-port")])
def test_a_port_in_use_is_named(argument, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(tracekit.TracekitError, match=f"127.0.0.1:{port} is already in use.\n.* {flag};"):
            tracekit.serve(drain=False, **{"port": 0, argument: port})
