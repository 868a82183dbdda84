"""A network whose answers are plain to see, a real monitor, and a real browser."""

import json
import re
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from urllib.request import ProxyHandler, Request, build_opener

import msgpack
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rtpredict.engine import Engine
from rtpredict.monitor.recorder import Recorder
from rtpredict.monitor.watch import Watch
from rtpredict.spec.evidence import Evidence
from rtpredict.spec.machine import load_machine
from rtpredict.spec.model import load_model, save_model
from rtpredict.wire import FramePublisher
from tests.compiling import compile_for_shots
from tests.support import QUIET, RTPREDICT, Process, frame, serve, steady, wait_until

MARKUP = "<img src=x onerror=window.hacked=1>$$x$$&amp;"
LOCKED = QUIET | {"locked_mode": 0.9}
FAULT = re.compile(r"Security Policy|Error: (?!Failed to fetch|signal timed out|The user aborted)")
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # This replaces Playwright's list. The browser's own pages would cost a second a window.
    "--disable-features=DialMediaRouteProvider,MediaRouter,OptimizationHints,Translate,"
    "HttpsUpgrades,PaintHolding,SpareRendererForSitePerProcess,InitialWebUI,WebUIReloadButton,"
    "PreloadTopChromeWebUI,WebUIOmniboxFullPopup,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
]


def network(folder, name="net", evidence=False):
    """It fires on a locked mode, and pays no heed to its other inputs."""
    path = folder / f"{name}.toml"
    path.write_text("""
        format_version = 1
        kind = "perceptron"
        description = "Weights set for tests."
        machine = "sim"
        minor_radius = 0.5
        time_constant = 0.04
        threshold = 0.1
        inputs = { kappa = [1.4, 2.0], li_trend_500ms = [-50, 50], locked_mode = [0, 0.5] }
        layers = [{ weights = [[0.0, 0.0, 3.0]], biases = [-6.0] }]
        origin = { source = "None.", simulated = true }
    """)
    if evidence:
        warnings = [step / 100 for step in range(1, 10)]
        model = load_model(path)
        basis = model.basis(load_machine("sim"))
        known = Evidence(
            machine="sim", threshold=0.1, basis=basis, warnings=warnings, other_alarms=1
        )
        save_model(model.model_copy(update={"evidence": known}), path)
    return path


def messages(setup, frames, signals=()):
    """What the monitor endpoint carries for these frames, without a socket.

    A number in place of a frame gives the heartbeat after that many seconds of silence.
    """
    engine = Engine(setup, signals=signals)
    for number, each in enumerate(frames):
        is_frame = isinstance(each, dict)
        if verdict := engine.step(each) if is_frame else engine.heartbeat(each):
            accepted, ignored, lost, shots = engine.totals()
            yield {
                **verdict,
                **engine.detail(),
                "frame": msgpack.packb(each) if is_frame else None,
                "counters": {
                    "accepted": accepted,
                    "ignored": ignored,
                    "lost": lost,
                    "shots": shots,
                },
                "latency": 2e-5 if is_frame else None,
                "listeners": 0,
                **({} if number else {"setup": setup.model_dump(mode="json")}),
            }


def watched(stream, folder=None):
    """A watch that has taken these messages, and has recorded them if there is a folder."""
    watch = Watch(folder and Recorder(folder))
    for message in stream:
        watch.take(message)
    return watch


def alive(seq, signals=QUIET, **fields):
    """A test frame whose signals waver a little, as measured ones do, so that none is frozen."""
    samples = signals | steady(
        seq, {k: v for k, v in signals.items() if v is not None and k in QUIET}
    )
    return frame(seq, samples, **{"test": True} | fields)


def played(plasmas, shot=1, last=True, **fields):
    """A frame for each plasma."""
    final = len(plasmas) - 1 if last else None
    return [
        alive(seq, each, shot=shot, last=seq == final, **fields) for seq, each in enumerate(plasmas)
    ]


class Monitor(Process):
    def __init__(self, folder, *arguments, **options):
        super().__init__(folder, [*RTPREDICT, "monitor", "--port", 0, *arguments], **options)

    @property
    def url(self):
        return re.search(r"http://\S+/", self.wait_for("the page is at").output())[0]

    def get(self, path, **headers):
        request = Request(self.url + path, headers=headers)
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:
            return response.read().decode()

    def status(self):
        return json.loads(self.get("status"))

    def metrics(self):
        return {
            " ".join([sample.name, *sample.labels.values()]): sample.value
            for family in text_string_to_metric_families(self.get("metrics"))
            for sample in family.samples
        }

    def wait_for_frames(self, total):
        wait_until(lambda: self.metrics().get("rtpredict_frames_total") == total, "the frames")


@contextmanager
def room(folder, *arguments, model="net", serving=(), **options):
    """A service, a monitor that has heard it, and a publisher that has reached it."""
    models = ["--model", "collisionality", "--model", network(folder, model)]
    with ExitStack() as stack:
        monitor = stack.enter_context(Monitor(folder, *arguments, **options))
        service = stack.enter_context(serve(folder, "--machine", "sim", *models, *serving))
        publisher = stack.enter_context(FramePublisher())
        publisher.wait_for_service()
        yield service, monitor.wait_for("watching"), publisher


class Feed(threading.Thread):
    """Sends `signals` at the real cadence until its block ends."""

    def __init__(self, publisher, shot=1, test=True):
        super().__init__()
        self._test = test
        self.signals, self.sent = QUIET, 0
        self._publisher, self._shot, self._ending = publisher, shot, False

    def run(self):
        began = time.monotonic()
        for seq in count():
            last, fields = self._ending, {"shot": self._shot, "test": self._test}
            self._publisher.send(alive(seq, self.signals, last=last, **fields))
            self.sent += 1
            if last:
                return
            time.sleep(max(began + self.sent / 100 - time.monotonic(), 0))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._ending = True
        self.join()


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("there is no chromium on PATH")
    compile_for_shots()  # Or the monitor's first explanation could outlast a browser's patience.
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=OFFLINE)
        window = chromium.new_context(viewport={"width": 1600, "height": 900})
        window.new_page()  # It keeps the window open, and each test needs only a new tab.
        yield window


@pytest.fixture
def page(browser):
    """A page that must have no script error, run no user's text, and ask nothing of other hosts."""
    page = browser.new_page()
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: FAULT.search(line.text) and errors.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    assert not errors, errors
    assert page.evaluate("window.hacked") is None
    assert page.locator("img").count() == 0
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in requests)
    page.close()


def plotted(page, name, column):
    """A column of one of the plots' named sources."""
    return page.evaluate(
        """([name, column]) => Array.from(Bokeh.documents
            .map((each) => each.get_model_by_name(name)).findLast(Boolean).data[column])""",
        [name, column],
    )


def axis_range(page, plot, axis="y"):
    """The limits of an axis of a named plot."""
    return page.evaluate(
        """([name, axis]) => {
            const plot = Bokeh.documents
                .map((each) => each.get_model_by_name(name)).findLast(Boolean);
            return [plot[axis].start, plot[axis].end];
        }""",
        [plot, f"{axis}_range"],
    )


def drag_to_zoom(page, selector, corner=(0.4, 0.1), size=(0.2, 0.05)):
    """The corner and the size are shares of the element's box."""
    page.locator(selector).scroll_into_view_if_needed()
    box = page.locator(selector).bounding_box()
    x, y = box["x"] + corner[0] * box["width"], box["y"] + corner[1] * box["height"]
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + size[0] * box["width"], y + size[1] * box["height"], steps=4)
    page.mouse.up()


def shows(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def tab_to(page, selector):
    """Press Tab until an element that matches has the focus."""
    for _ in range(120):
        page.keyboard.press("Tab")
        if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"the keyboard cannot reach {selector}")
