"""The web view, in real Chromium."""

import contextlib
import http.client
import os
import shutil
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from processes import eventually
from setups import await_line, finish

pytestmark = pytest.mark.xdist_group("web")  # one browser serves them all

HOSTILE = '<img src=x onerror="document.title=1">&amp;#?'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, errors, asked = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    page.on("request", lambda request: asked.append(request.url))
    expect.set_options(timeout=30_000)
    yield page
    page.close()
    assert not errors
    assert {urlsplit(url).hostname for url in asked} == {"127.0.0.1"}


@contextlib.contextmanager
def served(setup, *command):
    process = setup.start(*command)
    try:
        yield process, await_line(process, "http://").split()[-1]
    finally:
        process.kill()
        process.wait()


def fetch(url, route="", **query):
    address = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(address.netloc)) as connection:
        connection.request("GET", f"{address.path}{route}?{urlencode(query)}")
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()


def test_each_page_shows_hostile_text_as_text(setup, page):
    recipe = f"""
        text = {HOSTILE!r}
        tk.register_output("bad", Script(f"print({{text!r}}); raise ValueError({{text!r}})").add_alias("bad").out)
        tk.register_output("a", Learn({{"rate": %s, text: text}}).add_alias(text).out)
        tk.register_output("b", Learn({{"rate": 9}}).add_alias("plain").out)
    """
    for rate in (1, 2):
        setup.config(recipe % rate)
        setup.merope("run", status=1)
    with served(setup, "web") as (_, url):
        page.goto(url)
        expect(page.locator(".cause")).to_have_text(f"ValueError: {HOSTILE}")
        page.get_by_role("link", name="bad", exact=True).click()
        expect(page.locator(".log")).to_contain_text(HOSTILE)

        page.get_by_role("link", name="Results").click()
        page.get_by_role("link", name="dev_loss").click()
        expect(page.locator("tbody tr td:first-child")).to_have_text(["plain", HOSTILE])
        expect(page.locator(".chart path")).to_have_count(2)

        page.get_by_role("link", name="Graph").click()
        page.locator(".box", has_text="onerror").click()
        expect(page.locator("h1")).to_have_text(f"{HOSTILE} finished")
        expect(page.locator("tr", has=page.locator("del")).locator("code")).to_have_text(['config["rate"]', "1", "2"])
        expect(page.locator(".file")).to_contain_text(HOSTILE)
        assert page.locator("main img").count() == 0
    expect(page.get_by_role("alert")).to_contain_text("Merope does not answer")


def test_the_page_follows_a_manager_and_the_server_ends_with_it(setup, page):
    setup.config("""
        train = Learn({"rate": 1}, pause_after=2).add_alias("train")
        tk.register_output("x", Script("wait_for('end')", train.out).add_alias("last").out)
    """)
    with served(setup, "manager", "-r", "--http", "0") as (manager, url):
        page.goto(url)
        expect(page.locator("main")).to_contain_text("epoch 2, dev_loss 0.333")
        (setup / "open").touch()
        expect(page.locator(".tile.finished")).to_have_text("1finished")
        [server] = [each for each in psutil.Process(manager.pid).children() if each.net_connections("tcp")]
        manager.kill()
        eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
        (setup / "end").touch()
        finish(manager, -9)


def test_a_large_graph_is_grouped_and_a_filter_opens_it(setup, page):
    setup.config("""
        for number in range(300):
            tk.register_output(str(number), Write(number, Learn({"rate": number}).out).add_alias(f"score/{number}").out)
    """)
    with served(setup, "web") as (_, url):
        page.goto(f"{url}#graph")
        expect(page.locator(".box .detail")).to_have_text(["300 jobs ready", "300 jobs waiting"])
        page.get_by_role("searchbox").fill("score/299")
        expect(page.locator(".box .name")).to_have_text(["Learn", "score/299"])


def test_only_outputs_of_the_graph_are_served_and_only_with_the_token(setup):
    setup.config('tk.register_output("x", Write("<script>1</script>").add_alias("job").out)')
    setup.merope("run")
    job = (setup / "alias/job").resolve()
    (job / "output/link").symlink_to(setup / "settings.py")
    shutil.copy(job / "output/out.txt", job / "output/page.html")
    id = f"sample_jobs/{job.name}"
    with served(setup, "web") as (process, url):
        assert [each.laddr.ip for each in psutil.Process(process.pid).net_connections("tcp")] == ["127.0.0.1"]
        assert fetch(url, "file", id=id, name="page.html") == (200, "text/plain; charset=utf-8", b"<script>1</script>")
        for name in ("link", "../info", str(setup / "settings.py"), "", "a\0"):
            assert fetch(url, "file", id=id, name=name)[0] == 404
        assert fetch(url, "file", id="..", name="settings.py")[0] == 404
        assert fetch(url, "api/log", id=id, log="../../../settings.py")[0] == 404
        assert fetch(url, "../server.py")[0] == 404
        for wrong in (url[:-2] + "/", url.rsplit("/", 2)[0] + "/"):
            assert fetch(wrong)[0] == fetch(wrong, "api/status")[0] == 403
        assert "Cannot listen on port" in setup.merope("web", "--port", str(urlsplit(url).port), status=1)
