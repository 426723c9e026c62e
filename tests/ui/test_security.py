import pytest
from builders import chat, cli, says, store_of, user

WRITE = {"X-Tracekit": "1"}


@pytest.fixture
def store():
    return store_of(chat(user("Hello"), says("Hi")))


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "127.0.0.1", "[::1]:4320")),
        *((host, 400) for host in ("evil.example", "localhost.evil.example", "10.0.0.7", "")),
    ],
)
def test_the_host_header_is_checked(explore, store, host, status):
    assert explore(store).get("/", headers={"Host": host}).status_code == status


def test_other_sites_cannot_write(explore, store):
    client = explore(store)
    own = str(client.base_url)
    for headers in (
        {},
        {"Origin": own},
        WRITE | {"Origin": "http://evil.example"},
        WRITE | {"Origin": "null"},
    ):
        assert client.post("/", headers=headers).status_code == 403
    assert client.post("/", headers=WRITE | {"Origin": own}).status_code == 405  # Past the guard.
    preflight = client.options(
        "/", headers={"Origin": "http://evil.example", "Access-Control-Request-Method": "POST"}
    )
    assert "access-control-allow-origin" not in preflight.headers


def test_read_only_refuses_writes_and_leaves_the_file_as_it_was(explore, store):
    before, client = store.path.read_bytes(), explore(store, read_only=True)
    assert client.post("/", headers=WRITE).status_code == 403
    assert client.explorer.analyst.get(seconds=120).why.runs == 1
    assert store.path.read_bytes() == before


def test_a_token_is_traded_for_a_cookie_and_leaves_the_address(explore, store):
    client = explore(store, token="s3cret")
    assert {
        client.get(path).status_code for path in ("/", "/?token=wrong", "/static/app.js", "/?token=é")
    } == {401}
    assert client.get("/", headers={"Authorization": "Bearer s3cret"}).status_code == 200
    answer = client.get("/runs?q=hi&token=s3cret")
    assert answer.headers["location"] == "/runs?q=hi"
    assert "HttpOnly" in answer.headers["set-cookie"] and "s3cret" not in answer.headers["set-cookie"]
    assert client.get("/").status_code == 200
    assert client.get(f"{client.base_url}//evil.example?token=s3cret").headers["location"] == "/evil.example"


@pytest.mark.parametrize("path", ["/", "/nothing", "/static/app.js", "/?since=soon"])
def test_every_answer_carries_the_policy(explore, store, path):
    policy = explore(store).get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


@pytest.mark.slow
def test_another_address_needs_a_token():
    done = cli("ui", "--host", "0.0.0.0", "--no-browser")
    assert done.returncode == 2 and "TRACEKIT_TOKEN" in done.stderr
