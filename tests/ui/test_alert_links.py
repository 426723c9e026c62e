import pytest
from alert_traffic import lie, look, refund, runs
from builders import store_of


@pytest.mark.slow
def test_an_alerts_links_open_its_runs_and_its_step(explore):
    store = store_of(
        *runs(-100, -1, 60, lambda n: refund(success=True)), *runs(-1, 0, 12, lambda n: lie(success=False))
    )
    alerts, client = look(store).alerts, explore(store)
    assert {each.kind for each in alerts} == {"new-error", "worse"}
    assert client.explorer.analyst.get((alerts[0].url.split("since=")[1].replace("%3A", ":"), None), 120)
    for alert in alerts:
        listed, run = (
            client.get(url.removeprefix("http://127.0.0.1:4320")) for url in (alert.url, alert.example_url)
        )
        assert (listed.status_code, run.status_code) == (200, 200)
        assert "12 runs" in listed.text and alert.example_run in listed.text and 'id="step-4"' in run.text
