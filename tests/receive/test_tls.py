import ssl
import threading
from pathlib import Path

import grpc
import httpx
import pytest
from certificates import certificate, openssl
from receive.support import JSON, Receiver, a_run, as_json, as_protobuf

import tracekit

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def test_http_and_grpc_speak_only_tls(tmp_path):
    cert, key = certificate()
    options = (
        "--no-drain",
        "--grpc-port",
        "0",
        "--max-request-mb",
        "1",
        "--tls-cert",
        cert,
        "--tls-key",
        key,
    )
    over_http, over_grpc = a_run(), a_run()
    with Receiver(tmp_path, *options) as receiver:
        assert receiver.printed.count("https://") == 2
        url = f"https://127.0.0.1:{receiver.port}/v1/traces"
        with httpx.Client(
            verify=ssl.create_default_context(cafile=cert), trust_env=False, timeout=60
        ) as client:
            assert client.post(url, content=as_json(over_http), headers=JSON).status_code == 200
            closing = JSON | {"Connection": "close"}
            assert client.post(url, content=bytes(20 * 2**20), headers=closing).status_code == 413
            with pytest.raises(httpx.TransportError):
                client.post(url.replace("https", "http"), content=as_json(a_run()), headers=JSON)
        trusted = grpc.ssl_channel_credentials(Path(cert).read_bytes())
        with grpc.secure_channel(receiver.grpc_address, trusted) as channel:
            channel.unary_unary(EXPORT)(as_protobuf(over_grpc), timeout=60)
        with grpc.insecure_channel(receiver.grpc_address) as channel, pytest.raises(grpc.RpcError):
            channel.unary_unary(EXPORT)(as_protobuf(a_run()), timeout=60)
        assert {span["trace_id"] for span in receiver.waiting()} == {over_http.id, over_grpc.id}
    assert "Traceback" not in receiver.errors


@pytest.mark.slow
def test_an_idle_connection_does_not_hold_up_the_stop(tmp_path):
    cert, key = certificate()
    trusted = ssl.create_default_context(cafile=cert)
    with (
        Receiver(tmp_path, "--no-drain", "--tls-cert", cert, "--tls-key", key) as receiver,
        httpx.Client(verify=trusted, trust_env=False, timeout=60) as client,
    ):
        client.get(f"https://127.0.0.1:{receiver.port}/health")
        assert (receiver.stop(), receiver.errors) == (0, "")


def test_files_named_in_the_settings_are_beside_them(monkeypatch):
    certificate()
    Path("tracekit.toml").write_text('tls_cert = "server.crt"\ntls_key = "server.key"')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    stop, addresses = threading.Event(), []
    stop.set()
    tracekit.serve(port=0, drain=False, stop=stop, ready=addresses.append)
    assert addresses[0].http.startswith("https://127.0.0.1:")


@pytest.mark.parametrize(
    ("cert", "key", "words"),
    [
        ("server.crt", None, "no key is set"),
        (None, "server.key", "no certificate is set"),
        ("", "", "no certificate is set"),
        ("gone.crt", "server.key", "gone.crt: No such file"),
        ("server.crt", "gone.key", "gone.key: No such file"),
        ("server.key", "server.crt", "server.key holds no certificate"),
        ("server.crt", "server.crt", "server.crt holds no private key"),
        ("server.crt", "other.key", "other.key is not the key of the certificate in server.crt"),
        ("server.crt", "rsa.key", "rsa.key is not the key of the certificate in server.crt"),
        ("server.crt", "locked.key", "locked.key is protected by a password"),
    ],
)
def test_wrong_files_are_named(cert, key, words):
    certificate()
    certificate("other")
    openssl("genrsa -out rsa.key 1024")
    openssl("pkey -in server.key -aes128 -passout pass:sesame -out locked.key")
    stop = threading.Event()
    stop.set()
    with pytest.raises(tracekit.TracekitError, match=words):
        tracekit.serve(port=0, drain=False, stop=stop, tls_cert=cert, tls_key=key)
