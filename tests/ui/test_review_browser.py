"""Reviewing in a real browser, against the real command."""

from builders import store_of, write_lines
from playwright.sync_api import expect
from ui.test_labelling import calm, ids, looping, outcome, rows

HOSTILE = "</textarea><img src=x onerror=alert(1)><script>alert(2)</script> {{ 7*7 }} pfsu"


def press(page, key, says):
    """Press a key, and wait until the page says that it is done."""
    page.keyboard.press(key)
    page.locator(".toast", has_text=says).wait_for(state="attached")


def is_at(page, run):
    page.locator(f'.label-bar[data-run="{run}"]').wait_for()
    page.wait_for_load_state()


def test_labels_given_by_keyboard_survive_a_restart(command, tab):
    store = store_of(looping("loop"), calm("a"), calm("b"))
    loop, second, third = store.why().review["run_id"]
    assert loop == ids(store)["loop"]
    findings = store.show(loop).findings.height
    with command("--db", store.path) as address:
        page = tab(f"{address}/review")
        is_at(page, loop)
        page.keyboard.type("mp1")  # In a dialog, p passes nothing.
        press(page, "3", "Failure mode 1.3 saved")
        page.keyboard.type(f"n{HOSTILE}")
        press(page, "Enter", "Note saved")
        page.keyboard.press("d")
        press(page, "1", "Finding dismissed")
        press(page, "p", "marked as passed")
        is_at(page, second)
        press(page, "u", "Undone")
        is_at(page, loop)
        assert outcome(store, "loop") == (None, None)
        press(page, "f", "marked as failed")
        is_at(page, second)
        page.keyboard.press("j")
        is_at(page, third)
        page.keyboard.press("k")
        is_at(page, second)
        page.go_back()
        is_at(page, loop)
        expect(page.locator(".label-fail")).to_have_attribute("aria-pressed", "true")
        page.close()

    assert outcome(store, "loop") == (False, "label") and store.runs()["success"].count() == 1
    assert store.show(loop).findings.height == findings - 1
    with command("--db", store.path) as address:
        page = tab(f"{address}/runs/{loop}")
        assert page.locator(".label-note").text_content() == HOSTILE
        expect(page.locator(".labels-given")).to_contain_text("Repeated steps")
        for name, words in [
            ("Restore", "Finding restored"),
            ("Remove the note", "Note removed"),
            ("Remove failure mode 1.3", "1.3 removed"),
            ("Remove the outcome", "Outcome label removed"),
        ]:
            page.get_by_role("button", name=name).click()
            page.locator(".toast", has_text=words).wait_for(state="attached")
    assert rows(store) == []


def test_buttons_work_on_a_phone_and_files_warn_that_labels_are_not_kept(command, tab):
    with command(write_lines([looping("loop")])) as address:
        page = tab(f"{address}/review", width=390, has_touch=True)
        page.get_by_role("button", name="How to keep them").tap()
        expect(page.locator("dialog[open]")).to_contain_text("tracekit ingest")
        page.get_by_role("button", name="Close").tap()
        for button in page.locator(".label-bar :is(button, .button)").all():
            expect(button).to_be_in_viewport(ratio=0.99)
        page.get_by_role("button", name="Fail", exact=True).tap()
        page.get_by_text("Every finished run has an outcome").wait_for()
        page.wait_for_load_state()
        page.get_by_role("button", name="Undo").tap()
        page.locator(".label-bar").wait_for()
        expect(page.locator(".review-progress")).to_contain_text("0 labelled, 1 to go")
