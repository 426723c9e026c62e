"""A real browser for the pages."""

import pytest


@pytest.fixture
def visit(browser):
    """Open a file offline. The test fails if the page logs, throws, opens a dialog or asks for anything else."""
    complaints, pages = [], []

    def open_page(file, width=390, fragment="", height=800, **options):
        page = browser.new_page(viewport={"width": width, "height": height}, offline=True, **options)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: complaints.append(happening))
        page.on("request", lambda sent: sent.url.startswith(file.as_uri()) or complaints.append(sent.url))
        page.goto(file.as_uri() + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
