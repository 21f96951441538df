"""The page as a user has it: `expert-council ui` in a process of its own, in Debian's chromium."""

import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from orchestrator.demo.model_server import call, calls
from orchestrator.page.address import current_address, opener_file
from tests.support.browsing import chromium, served_page, served_store
from tests.support.host import PATIENCE_S
from tests.support.product import BUGGY, COMMAND, FINISH, FIX
from tests.support.stored_runs import BEFORE, StoredRuns, one_of_each

pytestmark = pytest.mark.slow
expect.set_options(timeout=PATIENCE_S * 1000)

MARKUP = """ "'><img class=planted src=x onerror=alert(1)></title></textarea>{{7*7}}"""
# The texts whose contrast with what lies behind them is below WCAG's 4.5 to 1.
FAINT_TEXTS = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((value) => value / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  return [...document.querySelectorAll("header *, main *")]
    .filter((node) => [...node.childNodes].some((child) => child.data?.trim()))
    .filter((node) => {
      const ratio = light(getComputedStyle(node).color) / light(behind(node));
      return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((node) => node.outerHTML);
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def tab(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A run in each state, with markup in every text that comes from outside."""
    folder = tmp_path_factory.mktemp("site")
    with served_store(folder) as (services, address, environment):
        runs = StoredRuns(services, folder / "bills")
        ids, home = one_of_each(runs, MARKUP), address.partition("?")[0]
        pages = {name: f"{home}runs/{each}" for name, each in ids.items()}
        pages |= {"list": home, "spend": f"{home}spend"}
        yield SimpleNamespace(
            runs=runs, ids=ids, pages=pages, address=address, environment=environment
        )


def press_with_keyboard(tab, name):
    """Reaches the button with Tab alone."""
    button = tab.get_by_role("button", name=name)
    expect(button).to_be_visible()
    for _ in range(60):
        if button.evaluate("button => button === document.activeElement"):
            return tab.keyboard.press("Enter")
        tab.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {name}")


def test_a_live_run_is_followed_answered_read_applied_and_undone_by_keyboard(product, tab):
    ask = calls(call("request_decision", question="Which sign?", options=["Plus", "Minus"]))
    untested = calls(call("write_file", path="extra.py", content="def unused():\n    return 1\n"))
    model, file = product.script([ask, FIX, untested, FINISH]), product.project / "calc.py"

    with served_page(product.environment()) as address:
        tab.goto(address)
        expect(tab.get_by_text("No runs yet")).to_be_visible()
        host = product.serve()
        execution_id = host.delegate()
        expect(tab.locator("#runs")).to_contain_text("needs an answer")
        tab.keyboard.press("n")
        tab.keyboard.press("Enter")
        press_with_keyboard(tab, "Plus")

        expect(tab.locator(".lead > .badge")).to_contain_text("proven")
        answers = [m["content"] for m in model.requests[1].messages if m["role"] == "tool"]
        assert "Plus" in answers[-1]
        expect(tab.locator("#timeline")).to_contain_text("Asked a question")
        expect(tab.locator("#tests")).to_contain_text("2 passed")
        tab.keyboard.press("p")
        expect(tab.locator("details.file", has=tab.locator(":focus"))).to_contain_text("extra.py")

        press_with_keyboard(tab, "Apply to my files")
        expect(tab.get_by_role("status").first).to_contain_text("Applied to your files")
        assert "a + b" in file.read_text()
        press_with_keyboard(tab, "Undo")
        expect(tab.get_by_role("status").first).to_contain_text("Taken out of your files")
        assert file.read_text() == BUGGY["calc.py"]
        assert not (product.project / "extra.py").exists()

        printed = product.cli("result", execution_id)
        assert tab.url.partition("?")[0] in printed.stderr
        assert address.partition("=")[2] not in printed.stderr + printed.stdout
        assert product.cli("ui", "--no-open").stdout.strip() == address
    expect(tab.get_by_role("alert")).to_contain_text("no longer updated")


def test_keys_step_through_what_is_left_to_read(site, tab):
    paths = site.runs.services.paths
    tab.goto(opener_file(current_address(paths), paths).as_uri())
    tab.get_by_role("link", name="Fix split").click()
    expect(tab.locator("#changes .diff .mark")).to_have_text(
        ["unknown", "run", "not run", "held", "run", "held"]
    )
    tab.wait_for_load_state()
    tab.locator("#file-1-name").click()  # a closed file opens again

    for key, place, lines in [("n", 1, "1"), ("n", 2, "6–7"), ("j", 3, "10"), ("p", 2, "6–7")]:
        tab.keyboard.press(key)

        expect(tab.locator(":focus")).to_contain_text(f" {lines} ")
        expect(tab.locator(":focus")).to_be_in_viewport()
        expect(tab.locator("#position")).to_have_text(f"{place} of 3 to read")


def test_the_end_of_a_long_diff_can_be_reached_and_gets_its_colours(site, tab):
    place = {"path": "long.py", "start": 990, "end": 990, "why": "no test runs it"}
    gate = {"verdict": "no-regression", "reason": "", "to_read": [place]}
    content = "".join(f"x = {number}\n" for number in range(1, 1_000))
    run = site.runs.finish(site.runs.start("Long"), {"long.py": content}, gate=gate)
    tab.goto(site.address)
    tab.goto(f"{site.pages['list']}runs/{run.id}")

    tab.keyboard.press("n")

    expect(tab.locator(".to-read .code .n")).to_have_text("990")
    expect(tab.locator(".to-read")).to_be_in_viewport()
    expect(tab.locator(":focus")).to_contain_text("no test runs it")


def test_a_refresh_keeps_a_half_typed_answer(site, tab):
    question = {"kind": "decision", "question": "Which?", "options": []}
    run, executions = site.runs.ask(site.runs.start("Ask"), question), site.runs.services.executions
    tab.goto(site.address)
    tab.goto(f"{site.pages['list']}runs/{run.id}")
    tab.get_by_label("Your own answer").press_sequentially("no pun")

    executions.save_progress(run.id, run.progress.with_changes(cost_usd=1.25))
    expect(tab.locator("#facts")).to_contain_text("$1.25")
    tab.keyboard.type(", é")
    press_with_keyboard(tab, "Send")

    expect(tab.locator("#outcome")).to_contain_text("Your answer was sent")
    assert executions.get(run.id).answer.other_text == "no pun, é"


def test_markup_stays_text_and_every_page_is_readable_narrow_and_wide(site, tab):
    places = {
        "failed": ["#changes td.code", "#failure-1 pre", "#verdict li", "#transcript pre"],
        "check": ["#readiness .prose"],
        "proven": ["h1", "#verdict blockquote", ".assertion pre", "#reviews .prose", "#After-1"],
        "consult": ["#answers .prose"],
        "asking": ["#question h2", "#question button"],
        "list": [".task a"],
        "spend": [".series li"],
    }
    complaints = []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto(site.address)

    for name, url in site.pages.items():
        tab.goto(url)

        assert tab.locator(".planted").count() == 0, name
        for place in places.get(name, ()):
            assert MARKUP.strip() in "".join(tab.locator(place).all_text_contents()), place
        if name == "failed":
            assert f"notes{MARKUP.replace('/', '')}.txt" in tab.locator(".path").all_inner_texts()
        for width, scheme, is_dark in [(400, "dark", True), (1600, "light", False)]:
            tab.set_viewport_size({"width": width, "height": 800})
            tab.emulate_media(color_scheme=scheme)
            back = tab.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
            assert (int(back) < 128) == is_dark
            assert tab.evaluate("document.documentElement.scrollWidth") <= width, name
            assert tab.evaluate(FAINT_TEXTS) == [], (name, scheme)
    assert complaints == []  # the content policy would complain of anything that it blocked


@contextmanager
def other_port(folder):
    """Gives its address, and the cookies that it is sent."""
    (folder / "index.html").write_text("<p>Another program of the user's")
    cookies = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            cookies.extend(self.headers.get_all("cookie", []) if hasattr(self, "headers") else [])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", cookies
        finally:
            server.shutdown()


def test_a_page_from_another_port_can_neither_read_nor_act(site, tab, tmp_path):
    """Even one that knows the run's address, in a browser that has the cookie."""
    run = site.pages["proven"]
    tab.goto(site.address)
    with other_port(tmp_path) as (address, cookies):
        tab.goto(address)
        reached = tab.evaluate(
            """async (run) => {
              const ask = (url, options) => fetch(url, { credentials: "include", ...options })
                .then((response) => response.text(), () => "blocked");
              const frame = document.body.appendChild(document.createElement("iframe"));
              await new Promise((loaded) => Object.assign(frame, { onload: loaded, src: run }));
              await ask(`${run}/apply`, { method: "POST", mode: "no-cors" });
              return [await ask(run), await ask(`${run}/patch`), document.cookie];
            }""",
            run,
        )
        assert reached == ["blocked", "blocked", ""]
        assert "Fix split" not in tab.frames[1].content()

        tab.set_content(f'<form method="post" action="{run}/apply"><button>Go</button></form>')
        tab.get_by_role("button").click()
        expect(tab.get_by_text("did not come from the page itself")).to_be_visible()

    assert cookies == []
    assert (site.runs.root / "bills.py").read_text() == BEFORE


def test_an_exported_run_needs_no_server_and_holds_no_secret(site, tab, tmp_path):
    file, asked = tmp_path / "run.html", []
    command = [*COMMAND, "result", site.ids["proven"], "--html", file]
    subprocess.run(command, env=site.environment, check=True)
    tab.on("request", lambda request: asked.append(request.url))

    tab.goto(file.as_uri())
    tab.keyboard.press("n")

    expect(tab.locator("#position")).to_have_text("1 of 3 to read")
    expect(tab.locator("#changes .added").first).to_have_css(
        "background-color", "rgb(235, 248, 237)"
    )
    assert tab.locator("form, .planted, a:not([href^='#'])").count() == 0
    assert asked == [file.as_uri()]
    assert not any(part in file.read_text() for part in site.address.split("/")[2:])
