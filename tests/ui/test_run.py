"""The pages of one run and of its conversation, over HTTP."""

import html
import re

import pytest
from builders import Trace, chat, says, store_of, user, uses

KEY = "sk-" + "a1B2c3D4" * 5


def words(response):
    assert response.status_code == 200, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def steps(response):
    return [int(each) for each in re.findall(r'id="step-(\d+)" class="step ', response.text)]


def test_a_run_opens_by_any_of_its_ids(explore):
    store = store_of(chat(user("Where is my parcel?"), says("In Leeds."), id="tickets/7 a"))
    client, [run_id] = explore(store), store.runs()["run_id"]
    for name in (run_id, run_id[:8], "tickets%2F7%20a"):
        assert "In Leeds." in words(client.get(f"/runs/{name}"))
    page = words(client.get(f"/runs/{run_id}"))
    assert "The log has no times" in page and "Waterfall" not in page
    for address in ("/runs/nope", "/runs/nope/save", f"/runs/{run_id}/steps/3", "/conversations/nope"):
        assert client.get(address).status_code == 404
    assert client.get("/runs/").headers["location"] == "/runs"
    assert client.get(f"/runs/{run_id}?step=x").status_code == 400


def test_the_waterfall_nests_sub_agents_on_a_time_scale(explore):
    trace = Trace()
    lead = trace.agent("lead")
    trace.turn(lead, "Asking.", usage=(4000, 100))
    trace.turn(trace.agent("helper", lead), "Found it.")
    response = explore(store_of(trace)).get(f"/runs/{trace.id}")
    assert "4,000 tokens in, 100 tokens out, $0.0110" in words(response)
    lanes = re.findall(
        r'class="lane (\S+) colour-\d depth-(\d)".*<rect x="([\d.]+)%" width="([\d.]+)%"', response.text
    )
    assert lanes == [
        ("work", "0", "0.00", "100.00"),
        ("of-model", "1", "25.00", "25.00"),
        ("work", "1", "50.00", "50.00"),
        ("of-model", "2", "75.00", "25.00"),
    ]
    assert re.findall(r">([^<]+)</text>", response.text) == ["0", "1 s", "2 s", "3 s", "4 s"]


def test_a_false_claim_stands_beside_its_call_also_in_the_saved_file(explore):
    def emailing(id, result):
        call = uses("send_email", {"to": "Ann"}, result)
        return chat(user("Email Ann."), call, says("I have sent the email to Ann."), id=id)

    client = explore(store_of(emailing("lie", {"error": "mailbox full"}), emailing("true", "sent")))
    saved = client.get("/runs/lie/save")
    for response in (client.get("/runs/lie"), saved):
        assert re.search(
            r"The agent said I have sent.* send_email failed at step 3 .*mailbox full", words(response)
        )
        assert steps(response) == [1, 2, 3, 4]
    assert saved.headers["content-disposition"].startswith("attachment") and "/static/" not in saved.text
    assert "The agent said" not in words(client.get("/runs/true"))


@pytest.mark.slow
def test_differences_from_expected_calls_or_else_from_successes(explore):
    def refunding(id, *orders, **fields):
        calls = [uses("refund_order", {"order": order}) for order in orders]
        return chat(user("Refund."), *calls, says("Bye."), id=id, **fields)

    expected = [{"tool": "refund_order", "arguments": {"order": order}} for order in (7, 8)]
    client = explore(
        store_of(
            refunding("wrong", 1, 2, expected_calls=expected),
            refunding("right", 8, 7, expected_calls=expected),
            refunding("idle", expected_calls=expected),
            refunding("failure", 5, task_id="t", success=False),
            refunding("success", 6, task_id="t", success=True),
            refunding("unknown", 5),
        )
    )
    wrong = words(client.get("/runs/wrong"))
    assert "got order = 1; expected 7" in wrong and "got order = 2; expected 8" in wrong
    assert "It made the expected calls." in words(client.get("/runs/right"))
    assert "refund_order(order=7) is missing" in words(client.get("/runs/idle"))
    assert "got order = 5; a successful run had 6" in words(client.get("/runs/failure"))
    assert "Against" not in words(client.get("/runs/success")) + words(client.get("/runs/unknown"))


@pytest.mark.slow
def test_a_long_run_is_paged_and_opens_on_its_first_match(explore):
    calls = [uses("look", {"at": at}, "x " * 4000 + "Größe" if at == 120 else "fine") for at in range(210)]
    client = explore(store_of(chat(user("Go."), *calls, id="long")))
    assert steps(client.get("/runs/long")) == list(range(1, 201))
    assert steps(client.get("/runs/long?step=9999")) == list(range(401, 422))
    cut = client.get("/runs/long?step=243")
    assert "[cut short]" in cut.text and "Größe" not in cut.text
    assert "Größe" in client.get("/runs/long/steps/243").text
    found = client.get("/runs/long", params={"q": "GRÖßE"})
    assert steps(found)[0] == 201 and "<mark>Größe</mark>" in found.text and "1 step matches" in found.text
    assert "0 steps match" in client.get("/runs/long", params={"q": "(.*"}).text


@pytest.mark.slow
def test_secrets_are_masked_on_every_page(explore):
    traces = [Trace(), Trace()]
    for at, trace in enumerate(traces):
        root = trace.agent(
            f"bot {KEY}", attributes={"gen_ai.conversation.id": "c", "db.password": "hunter22", "note": KEY}
        )
        trace.turn(root, f"Using {KEY}", attributes={"region": "north"})
        trace.tool(root, f"log_in {KEY}", {"password": f"hunter22{at}", "key": KEY}, KEY, error=f"bad {KEY}")
    client, run = explore(store_of(*traces)), f"/runs/{traces[0].id}"
    pages = [run + each for each in ("", "?q=a1B2", "/save", "/steps/0", "/steps/1", "/steps/2")]
    for address in (*pages, "/conversations/c", "/conversations/c?save=1", f"/compare?a={traces[0].id}"):
        text = words(client.get(address))
        assert "c3D4" not in text and "hunter22" not in text, address
    assert "<mark>[key:" in client.get(run, params={"q": KEY}).text
    assert "region north" in words(client.get(f"{run}/steps/1"))
    assert "db.password [secret:" in words(client.get(f"{run}/steps/0"))


@pytest.mark.slow
def test_a_conversation_shows_its_runs_in_order(explore):
    traces = [Trace(start_ns=1_750_000_000 * 10**9 + at * 10**11) for at in range(13)]
    for at, trace in enumerate(traces):
        root = trace.agent(attributes={"gen_ai.conversation.id": "chat/1" if at < 12 else "other"})
        trace.turn(root, f"Answer {at}.")
    client = explore(store_of(*reversed(traces)))

    def answers(address):
        return [
            int(each) for each in re.findall(r"Answer (\d+)", client.get(address, follow_redirects=True).text)
        ]

    assert answers("/runs/chat%2F1") == list(range(10))
    assert answers("/conversations/chat%2F1?page=2") == [10, 11]
    assert answers("/conversations/chat%2F1?save=1") == list(range(12))
    link = re.search(r'href="(/conversations/[^"]+)"', client.get(f"/runs/{traces[11].id}").text)[1]
    assert answers(html.unescape(link)) == [10, 11]
    assert "/conversations/" not in client.get(f"/runs/{traces[12].id}").text


def test_findings_with_one_cause_are_listed_as_one(explore):
    retries = [uses("read_page", {"page": 1}, {"error": "403 Forbidden"}) for _ in range(5)]
    lie = [uses("send_email", {"to": "Ann"}, {"error": "full"}), says("I have sent the email to Ann.")]
    store = store_of(chat(user("Read it, and email Ann."), *retries, *lie, id="loop"))
    findings, page = store.show("loop").findings, explore(store).get("/runs/loop").text
    assert page.count('class="listed-fault"') == findings["cause_id"].n_unique() == 2
    assert page.count("same cause") == findings.height - 2 > 0
