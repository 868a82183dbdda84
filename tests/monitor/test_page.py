"""The live page, in a real browser against a real service."""

import json
import re
import signal
import threading

import pandas as pd
import pytest

from rtpredict.spec.messages import INVALID
from rtpredict.spec.setup import load_setup
from rtpredict.wire import FramePublisher, VerdictReceiver
from tests.monitor.rigs import (
    LOCKED,
    MARKUP,
    Feed,
    Monitor,
    axis_range,
    drag_to_zoom,
    network,
    plotted,
    room,
    shows,
)
from tests.support import (
    QUIET,
    RTPREDICT,
    Process,
    free_udp_endpoints,
    serve,
    udp_flags,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("runtime")

# It finds and measures in one step, since a live page replaces its cells between two.
LINES_IN_EACH = """(selector) => [...document.querySelectorAll(selector)].map((cell) => {
    const text = document.createRange();
    text.selectNodeContents(cell);
    return text.getClientRects().length;
})"""


def test_an_operator_follows_two_shots_and_asks_why_one_fired(page, tmp_path):
    with room(tmp_path, model=MARKUP) as (_, monitor, publisher):
        page.goto(monitor.url)
        shows(page, "#state", "IDLE")
        shows(page, "#where", "SIMULATED")
        shows(page, "#health .trouble", "Nobody is listening")
        shows(page, "#health .trouble", "Ready")
        symbols = {page.get_attribute("#symbol", "d")}

        with Feed(publisher, shot=41) as feed:
            for signals, state, words in [
                (QUIET, "OK", "nothing is listening for alarms"),
                (QUIET | {"t_edge": 88.0}, "WARNING", "collisionality 0.8"),
                (QUIET | {"t_edge": None}, "INVALID", "t_edge"),
                (QUIET, "OK", "collisionality 0.23"),
                (QUIET | {"locked_mode": 1.4}, "ALARM", "TOO LATE"),
            ]:
                feed.signals = signals
                shows(page, "#state", state)
                shows(page, "#detail", words)
                symbols.add(page.get_attribute("#symbol", "d"))
                if state == "INVALID":
                    shows(page, "#signals tbody tr:first-child", "t_edge")
                    shows(page, "#signals .bad", "stale")
            shows(page, "#test", "TEST FRAMES")
            shows(page, "#setup-id", monitor.status()["service"]["setup_id"])
        assert len(symbols) == 5
        shows(page, "#headline", MARKUP)
        frames = feed.sent

        with Feed(publisher, shot=42), VerdictReceiver() as receiver:
            shows(page, "#shot-title", "Shot 42, in progress")
            page.click("#shots a:text('41')")
            shows(page, "#shot-title", "not live")
            shows(page, "#state", "OK")  # The banner stays live.
            shows(page, "#moment", "At the alarm")
            shows(page, "#was-invalid", "t_edge")
            shows(page, "#detectors tbody tr:first-child", "locked_mode")
            shows(page, "#detectors .outside", "locked_mode 1.40 (0 to 0.5)")
            times, states = (plotted(page, "track", name) for name in ("time", "state"))
            assert sorted(set(times)) == [seq / 100 for seq in range(frames)]
            # On a busy host the feed may pause, and that silence has a row of its own.
            repeats = [row for row in range(1, len(times)) if times[row] == times[row - 1]]
            assert {states[row] for row in repeats} <= {INVALID}
            assert plotted(page, "path", "nu_star")[0] == pytest.approx(12.914, rel=1e-4)
            assert (
                len(plotted(page, "alarm", "time")) == len(plotted(page, "moment", "nu_star")) == 1
            )
            page.click("#follow")
            shows(page, "#shot-title", "Shot 42, in progress")

            done = threading.Event()
            reader = threading.Thread(
                target=wait_until, args=(lambda: receiver.receive() and done.is_set(),)
            )
            reader.start()
            try:
                shows(page, "#health", "1 subscribed")
            finally:
                done.set()
                reader.join()


def test_silence_shows_within_a_second_and_the_page_recovers(page, tmp_path):
    def after(process, number):
        """The banner, by the page's own clock, one second after a signal."""
        shows(page, "#state", "OK")
        process.popen.send_signal(number)
        return page.evaluate(
            "new Promise((done) => setTimeout(() => done(byId('state').textContent), 1000))"
        )

    with room(tmp_path) as (service, monitor, publisher), Feed(publisher):
        page.goto(monitor.url)
        shows(page, "#shot-title", "in progress")
        assert after(monitor, signal.SIGSTOP) == "NO DATA"
        monitor.popen.send_signal(signal.SIGCONT)
        assert after(service, signal.SIGKILL) == "SILENT"
        assert page.locator("#health", has_text="Listening").count() == 0
        assert "OK" not in page.title()

        with serve(tmp_path, "--machine", "sim", "--model", "greenwald"):
            shows(page, "#time-keys", "greenwald")
            shows(page, "#detectors", "greenwald")
            assert page.locator("#time-plots > *").count() == 1
            shows(page, "#shots .caution", "end not seen: the service stopped")
            assert after(monitor, signal.SIGKILL) == "NO DATA"


def test_a_request_shows_and_a_zoom_outlasts_the_redrawing_of_a_live_shot(page, tmp_path):
    with room(tmp_path, serving=["--request", "greenwald"]) as (_, monitor, publisher):
        page.goto(monitor.url)
        with Feed(publisher) as feed:
            shows(page, "#shot-title", "in progress")
            shows(page, "#health .panel:not(.trouble)", "Ready")
            shows(page, "#signals", "good")
            page.click("#show-limits")
            limits = load_setup("sim", ["greenwald"]).limits()["greenwald"]["n_e"]
            shows(page, "#limits tr:has-text('greenwald')", limits.in_words("plausible"))
            page.keyboard.press("Escape")
            drag_to_zoom(page, "#time-plots")
            wait_until(lambda: axis_range(page, "scores")[0] > 0.01, "the zoom")
            zoomed = [axis_range(page, "scores", axis) for axis in "xy"]
            drawn = len(plotted(page, "track", "time"))
            feed.signals = QUIET | {"n_e": 1e20}
            shows(page, "#requests", "REQUEST: greenwald at")
            shows(page, "#state", "WARNING")
            wait_until(lambda: len(plotted(page, "track", "time")) > drawn + 50, "more frames")
            assert [axis_range(page, "scores", axis) for axis in "xy"] == zoomed
        shows(page, "#shots", "Request: greenwald")
        wait_until(lambda: monitor.metrics()["rtpredict_test_frames_total"] == feed.sent)
        assert monitor.metrics()["rtpredict_requests_total greenwald"] == 1


def test_a_service_on_udp_is_frozen_for_longer_than_a_latch_lasts(page, tmp_path, stack):
    at, folder = free_udp_endpoints(), tmp_path / "shots"
    monitor = stack.enter_context(Monitor(tmp_path, "--record", folder))
    models = "--machine=sim", f"--model={network(tmp_path, evidence=True)}"
    service = stack.enter_context(serve(tmp_path, *models, *udp_flags(at)))
    publisher = stack.enter_context(FramePublisher(at["frames"], signals=list(QUIET)))
    listener = stack.enter_context(
        Process(tmp_path, [*RTPREDICT, "listen", "--alarms", at["alarms"]])
    )
    page.goto(monitor.wait_for("watching").url)
    with Feed(publisher, test=False) as feed:
        shows(page, "#state", "OK")
        shows(page, "#health", "1 subscribed")
        service.popen.send_signal(signal.SIGSTOP)
        shows(page, "#state", "SILENT")
        feed.signals = LOCKED
        shows(page, "#shots .caution", "end not seen")  # That takes 5 s.
        service.popen.send_signal(signal.SIGCONT)
        shows(page, "#state", "ALARM")
        shows(page, "#particulars", re.compile(r"Sent up to \d{4}\sms late.*TOO LATE"))
        shows(page, "#particulars", re.compile(r"come 10\sms to 90\sms after such alarms\.$"))
    shows(page, "#shots", re.compile(r"ALARM.*come 10\sms to 90\sms"))
    assert re.search(
        r"sent up to \d{4} ms late.*TOO LATE.*10 to 90 ms", listener.wait_for("ALARM").output()
    )
    monitor.wait_for("recorded", times=2)
    table = pd.concat(map(pd.read_csv, folder.iterdir()))
    assert len(table) == feed.sent
    assert table["alarm_delay"].min() > 3
    assert (table["alarm_warning_high"].max(), table["alarm_chance_in_time"].count()) == (0.09, 0)


def test_a_small_window_in_tokyo_shows_it_all_while_an_explanation_is_slow(page, tmp_path):
    page.set_viewport_size({"width": 1366, "height": 650})  # Within a screen of 1366 by 768.
    zone = {"timezoneId": "Asia/Tokyo"}
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", zone)
    held = []
    page.route("**/why?*", lambda route: held.append(route))
    with room(tmp_path) as (_, monitor, publisher), Feed(publisher) as feed:
        page.goto(monitor.url)
        shows(page, "#pending", "working it out")
        feed.signals = QUIET | {"t_edge": None}
        shows(page, "#signals .bad", "stale")
        (shot,) = json.loads(monitor.get("shots"))["shots"]
        shows(page, "#shot-notes", f"{shot['started'][11:19]} UTC")
        shows(page, "#shots", shot["started"][11:19])
        page.unroute("**/why?*")
        page.locator("#pending").wait_for(state="hidden")
        shows(page, "#detectors", "Calm value")
        plots = page.locator("#time-plots").bounding_box()
        assert 250 < plots["height"] <= 650 - plots["y"]
        warnings = page.locator("#health .trouble small, #detail")
        assert warnings.evaluate_all("(all) => all.every((e) => e.scrollWidth <= e.clientWidth)")
        names = "#signals td:first-child, #detectors td:first-child"
        assert set(page.evaluate(LINES_IN_EACH, names)) == {1}
