import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.console import Visitor
from tests.support.service import Client, Service

# Other tests may have both cores.
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def server(tmp_path_factory, heart_bundle):
    """Shared by a module's tests, each of which has a site of its own."""
    with Service(f"sqlite:///{tmp_path_factory.mktemp('console')}/nearcase.db", heart_bundle) as running:
        yield running


@pytest.fixture
def site(request):
    return f"site-{abs(hash(request.node.nodeid))}"


@pytest.fixture
def api(server, site):
    return Client(server.http, server.key("steward", site))


@pytest.fixture
def user(server, api):
    """The same steward, signed in to the console."""
    return Visitor(server, api.key)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        program = (
            shutil.which("chromium")
            or shutil.which("chromium-browser")
            or playwright.chromium.executable_path
        )
        if not Path(program).exists():
            pytest.skip("needs Chromium, on PATH or from `playwright install chromium`")
        expect.set_options(timeout=PATIENCE_MS)
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def sign_in(browser, server, api):
    """Signs in by keyboard, in a new tab. A script's error, or a load that the policy blocks, is a fault."""
    url, faults = str(server.http.base_url), []

    def open_tab(**options):
        tab = browser.new_page(base_url=url, **options)
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("pageerror", faults.append)
        tab.on("dialog", faults.append)
        tab.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        tab.on(
            "request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url)
        )
        tab.goto("/")
        expect(tab.get_by_label("Key")).to_be_focused()
        tab.keyboard.insert_text(api.key)
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("heading", name="Worklist")).to_be_visible()
        return tab

    yield open_tab
    for context in browser.contexts:
        context.close()
    assert faults == []
