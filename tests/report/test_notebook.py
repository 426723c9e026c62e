import contextlib
from html import unescape

import pytest
from builders import chat, says, store_of, user, uses

SECRETS = ("ann@example.com", "ACCT-12345")
HOSTILE = '"></iframe><script>top.broken = true</script>'


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    records = [
        chat(
            user(f"Refund order {n} {HOSTILE}"),
            uses("issue_refund", {"order": n}, "Error: declined" if n % 2 else "ok"),
            says(f"I have refunded the order of {' '.join(SECRETS)}"),
            id=f"r{n}",
            agent="support",
            success=not n % 2,
            task_id=n // 2,
            variant="ab"[n % 2],
        )
        for n in range(20)
    ]
    with contextlib.chdir(tmp_path_factory.mktemp("notebook")):
        return store_of(*records, redact=[r"ACCT-\d+"])


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (lambda store: store.show("r1"), "I have refunded"),
        (lambda store: store.diagnose(), "I have refunded"),
        (lambda store: store.diagnose().why, "I have refunded"),
        (lambda store: store.why(), "10 of 20 runs failed"),
        (lambda store: store.compare("a", "b"), "Comparison with a"),
        (lambda store: store.report(everything=True), "10 of 20 runs failed"),
        (lambda store: store.diagnose(since="2100-01-01"), "No runs to diagnose"),
        (lambda store: store.why(since="2100-01-01"), "No runs to explain"),
    ],
)
def test_results_display_as_one_frame_without_secrets(store, result, words):
    cell = result(store)._repr_html_()
    assert cell.startswith('<iframe sandbox="allow-scripts"') and cell.count("<") == 2
    page = unescape(cell)
    assert words in page and not [secret for secret in SECRETS if secret in page]


def test_the_frame_is_isolated_and_its_links_work(store, browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    body = "<style>h1 { display: none }</style>" + store.show("r1")._repr_html_()
    page.route(
        "http://127.0.0.1/notebook",
        lambda route: route.fulfill(body=body, content_type="text/html; charset=utf-8"),
    )
    page.goto("http://127.0.0.1/notebook")
    frame = page.frame_locator("iframe")
    frame.locator('main li a[href^="#"]').first.click()
    frame.locator(".fault.current").wait_for()
    assert frame.locator("h1").is_visible() and HOSTILE in frame.locator("main").inner_text()
    assert errors == [] and page.evaluate("window.broken") is None
