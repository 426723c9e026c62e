"""Reading and comparing runs in a real browser."""

from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines
from playwright.sync_api import Expect

HOSTILE = "\"'></pre></title><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}\u202e"
expect = Expect()
expect.set_options(timeout=40_000)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_steps_and_findings_are_reached_beyond_the_first_page(explore, tab):
    looks = [
        uses("look", {"at": at}, "x " * 4000 + "the end" if at == 0 else f"item {at}") for at in range(110)
    ]
    lie = [uses("send_email", {"to": "Ann"}, {"error": "full"}), says("I have sent the email to Ann.")]
    client = explore(store_of(chat(user("Email Ann."), *looks, *lie, id="long")))
    page = tab(f"{client.base_url}/runs/long#step-211")
    expect(page.locator("#step-211.current")).to_be_in_viewport()
    page.keyboard.press("]")
    expect(page.locator(".step.current .fault")).to_be_in_viewport()
    page.click(".evidence a")
    expect(page.locator("#step-223.current")).to_contain_text("send_email")
    page.goto(f"{client.base_url}/runs/long")
    page.click("#step-3 .expand")
    expect(page.locator("#step-3")).to_contain_text("the end")
    page.click("#step-2 [data-raw]")
    expect(page.locator("#step-2 .raw")).to_contain_text("gen_ai.operation.name")


def test_one_key_compares_a_failure_with_a_success(explore, tab):
    def booking(id, day, success):
        looks = [uses("look", {"at": at}) for at in range(20)]
        booked = uses("book", {"city": "Rome", "day": day})
        return chat(
            user("Book."),
            says(f"Hello {id}."),
            *looks,
            booked,
            *[uses("pay")] * success,
            id=id,
            task_id="t",
            success=success,
        )

    client = explore(store_of(booking("bad", 3, False), booking("good", 4, True)))
    for width in (1280, 390):
        page = tab(f"{client.base_url}/runs/bad", width)
        page.keyboard.press("c")
        expect(page.locator(".first .arguments li")).to_have_text(["day: 3", "day: 4"])
        expect(page.locator(".first .how")).to_be_in_viewport()
        expect(page.get_by_text("a successful run of the same task")).to_be_in_viewport()
        page.keyboard.press("]")
        expect(page.locator(".pair.current .how")).to_have_text("Only in B")
        assert fits(page)
        page.go_back()
        expect(page).to_have_url(f"{client.base_url}/runs/bad")


def test_an_unfinished_run_grows_in_place(explore, tab):
    trace = Trace()
    root = trace.agent()
    first, second = trace.turn(root, "Thinking."), trace.turn(root, "All done.")
    store = store_of(otlp([first]))
    page = tab(f"{explore(store).base_url}/runs/{trace.id}")
    expect(page.locator("h1")).to_contain_text("unfinished")
    page.fill("[aria-label='Find in this run']", "half typed")
    store.ingest(write_lines([otlp([second, root])]))
    expect(page.locator("#step-2")).to_contain_text("All done.")
    expect(page.locator("h1")).not_to_contain_text("unfinished")
    expect(page.locator("[aria-label='Find in this run']")).to_have_value("half typed")


def test_hostile_text_stays_text_in_every_field(explore, tab):
    traces = [Trace(), Trace()]
    for at, trace in enumerate(traces):
        keys = ("gen_ai.conversation.id", "user.id", "tracekit.task_id", "tracekit.variant", HOSTILE)
        root = trace.agent(HOSTILE, attributes=dict.fromkeys(keys, HOSTILE), error=HOSTILE)
        asked = {"gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": HOSTILE}]}]}
        trace.turn(root, HOSTILE + "w" * 5000, model=HOSTILE, attributes=asked)
        trace.tool(root, HOSTILE, {HOSTILE: f"{at}{HOSTILE}"}, HOSTILE)
        trace.tool(root, "send_email", {"to": HOSTILE}, error=HOSTILE)
        trace.turn(root, f"I have sent the email. {HOSTILE}")
    client = explore(store_of(*traces))
    run = f"{client.base_url}/runs/{traces[0].id}"
    page = tab(f"{run}?q=<img", 390)

    def is_text():
        assert "<script>alert(2)</script>{{7*7}}" in page.inner_text("main")
        assert "\u202e" not in page.inner_text("main")
        assert page.locator("main img, main script:not([src])").count() == 0 and fits(page)

    expect(page.locator("mark").first).to_have_text("<img")
    page.keyboard.press("e")
    expect(page.locator("#step-2")).to_contain_text("w" * 5000)
    page.click(".facts-row [data-raw]")
    expect(page.locator(".raw")).to_contain_text("onerror")
    is_text()
    page.click("a[href^='/conversations/']")
    expect(page.locator(".conversation .transcript")).to_have_count(2)
    is_text()
    for address in (f"{client.base_url}/compare?a={traces[0].id}", f"{run}/steps/3"):
        page.goto(address)
        is_text()
