"""Real commands against a local webhook and a local SMTP server."""

import email
import email.policy
import json
import re
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from alert_traffic import add, lie, runs
from builders import cli, store_of

import tracekit
from tracekit.alerts import runner
from tracekit.core.progress import no_progress

TRACEKIT = [sys.executable, "-m", "tracekit"]


@pytest.fixture
def smtp():
    box = SimpleNamespace(got=[], refuses=False)

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            if box.refuses:
                return "451 Try again later"
            box.got.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(
        Handler(), hostname="127.0.0.1", port=port, server_hostname="localhost", ready_timeout=30
    )
    server.start()
    box.url = f"mailto://127.0.0.1:{port}?from=tracekit@example.com&to=team@example.com"
    yield box
    server.stop()


def incident(agent="support", **settings):
    """A store in which the agent began to lie five hours ago."""
    now = datetime.now(UTC)
    before, lies = runs(-100, -5, 60, agent=agent, now=now), runs(-5, -4, 4, lambda n: lie(), agent, now)
    return store_of(*before, *lies, **settings)


@pytest.mark.slow
def test_an_alert_arrives_once_survives_a_refusal_and_a_kill_and_clears(webhook, smtp):
    store = incident()
    command = ["alert", "--db", store.path, "--to", webhook.url, "--to", smtp.url]

    webhook.stalls = True
    with subprocess.Popen([*TRACEKIT, *map(str, command)]) as killed:
        assert webhook.asked.wait(120)
        killed.kill()
    webhook.stalls, webhook.status, smtp.refuses = False, 503, True
    refused = cli(*command)
    assert refused.returncode == 2 and (webhook.got, smtp.got) == ([], [])
    assert "did not reach destination 1 (JSON): it answered with HTTP status 503" in refused.stderr
    assert "did not reach destination 2 (E-Mail)" in refused.stderr
    assert "s3cr3tpath" not in refused.stdout + refused.stderr

    smtp.refuses = False
    assert cli(*command).returncode == 2 and (len(webhook.got), len(smtp.got)) == (0, 1)
    webhook.status = 200
    assert cli(*command).returncode == 0
    quiet = cli(*command)
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")
    [posted], [mailed] = webhook.got, smtp.got
    assert posted["title"].startswith("tracekit: [New error] support: The agent said it did something")
    assert mailed["subject"] == posted["title"]
    for text in (posted["message"], mailed.get_body(["plain"]).get_content()):
        assert "In 4 of 4 runs" in text and "http://127.0.0.1:4320/runs/" in text and "PLANTED" not in text

    add(store, runs(-4, 0, 40, now=datetime.now(UTC)))
    assert [cli(*command).returncode for _ in range(2)] == [0, 0]
    assert (len(webhook.got), len(smtp.got)) == (2, 2)
    assert "[Cleared] support" in webhook.got[1]["title"] and "[Cleared] support" in smtp.got[1]["subject"]
    assert b"s3cr3tpath" not in store.path.read_bytes()


@pytest.mark.slow
def test_two_looks_at_once_send_one_message(webhook):
    command = [*TRACEKIT, "alert", "--db", str(incident().path), "--to", webhook.url]
    both = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [each.wait(120) for each in both] == [0, 0] and len(webhook.got) == 1


@pytest.mark.slow
def test_neither_a_redirect_nor_another_destination_counts_as_delivered(webhook):
    store, webhook.status = incident(), 302
    assert "HTTP status 302" in store.alert(webhook.url).problems[0]
    webhook.status = 200
    for url in (f"{webhook.url}/other", webhook.url, webhook.url):
        store.alert(url)
    assert webhook.paths == ["/hooks/s3cr3tpath/other", "/hooks/s3cr3tpath"]


@pytest.mark.slow
def test_a_dry_run_or_a_look_by_hand_keeps_nothing_from_the_destination(webhook):
    store = incident()
    assert store.alert(webhook.url, dry_run=True).alerts and not store.open_alerts().open
    assert store.alert().alerts and not store.alert().alerts and not webhook.got
    assert [each.error for each in store.alert(f"{webhook.url}?key=a%26b").deliveries] == [None]
    assert webhook.paths == ["/hooks/s3cr3tpath?key=a%26b"]


def test_content_leaves_only_when_asked_for_and_is_not_stored(webhook):
    store = incident()
    store.alert(webhook.url, content=True)
    assert 'From the example: Said "I have refunded the order, PLANTED."' in webhook.got[0]["message"]
    webhook.status = 500
    other = incident()
    other.alert(webhook.url, content=True)
    kept = other.sql("SELECT problem::VARCHAR FROM alerts UNION ALL SELECT notice::VARCHAR FROM alert_outbox")
    assert kept.height > 2 and "PLANTED" not in str(kept.rows())


def test_a_name_cannot_mention_link_or_leak(webhook):
    store = incident("<!here> @all <at>x</at> http://a.b\n\x1b[2J bob@example.com")
    store.alert(webhook.url)
    text = webhook.got[0]["title"] + webhook.got[0]["message"]
    assert "!here" in text
    assert not re.search(r"<!here|@all|<at>|http://a\.b|\x1b|bob(@|%40)", text)


@pytest.mark.slow
def test_a_muted_problem_is_sent_when_its_mute_ends(webhook):
    store = incident(alerts={"kinds": ["new-error"]})
    store.mute("support", "2h")
    assert store.alert(webhook.url).alerts == [] and store.open_alerts().open
    later = runner.look(store._synced(), [], datetime.now(UTC) + timedelta(hours=3), no_progress)
    assert {each.status for each in later.alerts} == {"open"} and later.mutes == []


def test_muting_from_the_command_line(webhook, monkeypatch, tk):
    store = incident()
    monkeypatch.setenv("TRACEKIT_DB", str(store.path))
    for alert in store.alert(webhook.url).alerts:
        assert f"Muted for good: {alert.id}" in tk("alert", "--mute", alert.id).out
    assert "[New error] support" in tk("alert", "--list").out
    add(store, runs(-4, 0, 40, now=datetime.now(UTC)))
    assert store.alert(webhook.url).open == [] and len(webhook.got) == 1
    left = json.loads(tk("alert", "--unmute", alert.id, "--json").out)["mutes"]
    assert alert.id not in str(left)
    assert "did you mean support?" in tk("alert", "--mute", "suport", status=2).err


@pytest.mark.slow
def test_state_survives_a_prune(webhook):
    store = incident()
    store.alert(webhook.url)
    store.mute("support", "1d")
    before = store.open_alerts()
    store.prune(everything=True, content_only=True)
    assert store.open_alerts() == before and before.open and before.mutes


@pytest.mark.slow
@pytest.mark.parametrize("command", [["alert"], ["serve", "--port", "0", "--alert-every", "1h"]])
def test_a_bad_url_is_refused_without_being_shown(command, monkeypatch):
    monkeypatch.setenv("TRACEKIT_ALERT_TO", "slak://s3cr3t/x")
    refused = cli(*command)
    assert refused.returncode == 2 and "destination 1 is not a URL" in refused.stderr
    assert "s3cr3t" not in refused.stdout + refused.stderr + repr(tracekit.open()._database.settings)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    store = incident()
    with pytest.raises(tracekit.TracekitError, match=r"pip install 'tracekit-agents\[alerts\]'"):
        store.alert("json://127.0.0.1:1")
    assert store.alert().alerts


@pytest.mark.slow
def test_serve_looks_on_an_interval(webhook):
    store = incident()
    webhook.status = 500
    code = "import sys, tracekit; tracekit.serve(sys.argv[1], port=0, alert_every=0.5, alert_to=sys.argv[2])"
    with subprocess.Popen(
        [sys.executable, "-c", code, store.path, webhook.url], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert any("did not reach destination 1" in line for line in server.stderr)
            webhook.status = 200
            while not webhook.got:
                webhook.asked.clear()
                assert webhook.got or webhook.asked.wait(120)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
    assert len(webhook.got) == 1
