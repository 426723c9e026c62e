import ssl

import httpx
import pytest
from builders import chat, cli, says, store_of, user
from certificates import certificate


def test_the_explorer_speaks_tls_and_keeps_its_cookie_off_plain_connections(command, monkeypatch):
    cert, key = certificate()
    store = store_of(chat(user("Hello"), says("Hi"), agent="greeter"))
    monkeypatch.setenv("TRACEKIT_TOKEN", "sesame")
    trusted = ssl.create_default_context(cafile=cert)
    with (
        command("--db", store.path, "--tls-cert", cert, "--tls-key", key) as address,
        httpx.Client(base_url=address, verify=trusted, trust_env=False, timeout=120) as client,
    ):
        assert address.startswith("https://")
        assert "Secure" in client.get("/?token=sesame").headers["set-cookie"]
        assert "greeter" in client.get("/runs").text


@pytest.mark.slow
def test_a_missing_certificate_is_a_usage_error():
    done = cli("ui", "--no-browser", "--port", "0", "--tls-cert", "gone.crt", "--tls-key", "gone.key")
    assert (done.returncode, "gone.crt: No such file" in done.stderr) == (2, True)
