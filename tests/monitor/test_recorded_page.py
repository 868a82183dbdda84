"""The page of a monitor that is started on a folder of recordings, in a real browser."""

import os
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from rtpredict.simulator import simulate
from rtpredict.spec.setup import load_setup
from tests.monitor.rigs import (
    LOCKED,
    Monitor,
    axis_range,
    drag_to_zoom,
    messages,
    network,
    played,
    plotted,
    shows,
    tab_to,
    watched,
)
from tests.support import QUIET, wait_until

OLD_SHOTS = 5000


def lengthen(path, copy):
    """Repeat seven quiet rows, until the shot lasts 1,000 s."""
    rows = pl.read_csv(path, infer_schema=False)
    table = pl.concat([rows[:21], rows[[21 + index % 7 for index in range(99_940)]], rows[21:]])
    seq = pl.int_range(pl.len())
    alarm_time = pl.col("alarm_time").cast(float) + 999.4
    table.with_columns(seq=seq, time=seq / 100, alarm_time=alarm_time).write_csv(copy)


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    """Shots 1 to 5 and 9004 are recorded today, after 5,000 copies of shot 1 in the year before."""
    scratch = tmp_path_factory.mktemp("recorded")
    folder, setup = scratch / "shots", load_setup("sim", ["collisionality", network(scratch)])
    lost_edge = [QUIET] * 40 + [QUIET | {"t_edge": None}] * 30 + [QUIET] * 20
    frames = [
        *played([QUIET] * 30),
        *played([*lost_edge, LOCKED, *[QUIET] * 20], shot=2),
        *played([QUIET | {"ip": None}] * 50, shot=3, armed=None),
        *played([QUIET] * 50 + [LOCKED] * 10, shot=4),
        *played([QUIET] * 10, shot=5, last=False),
    ]
    watched(messages(setup, frames), folder).end_shot("service_lost")
    locked = next(simulate("sim", 1, 9004, kind="locked-mode", first=9004))
    watched(messages(load_setup("sim", ["sim-perceptron"]), locked.frames()), folder)
    first = next(folder.glob("shot1-*"))
    for index in range(OLD_SHOTS):
        began = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=index)
        os.link(first, folder / f"shot{20_000 + index}-{began:%Y%m%dT%H%M%SZ}.rtrec")
    lengthen(next(folder.glob("shot4-*")), folder / "shot4-20240101T000000Z.rtrec")
    with Monitor(scratch, "--record", folder, "--monitor", f"ipc://{scratch}/none") as process:
        yield process


def line_of(page, shot):
    return page.locator("#shots tr", has=page.locator(f"a:text-is('{shot}')")).first


def test_the_recorded_shots_are_listed_with_dates_marks_and_urls(page, monitor):
    page.goto(monitor.url)
    shows(page, "#listed", "1 to 50 of 5,007")
    shows(page, "#shot-title", "Shot 9004")
    assert f"{datetime.now():%Y}-" in line_of(page, 1).inner_text()
    assert "▲" not in line_of(page, 1).inner_text()
    assert "protection was lost" in line_of(page, 2).inner_text()
    assert "never ready" in line_of(page, 3).inner_text()
    assert "ALARM net at 0.510" in line_of(page, 4).inner_text()
    assert "end not seen" in line_of(page, 5).inner_text()

    page.goto(monitor.url + line_of(page, 2).locator("a").get_attribute("href"))
    shows(page, "#shot-title", "Shot 2, not live")
    start_up, edge = page.locator("#was-invalid li").all_inner_texts()
    assert start_up.startswith("Starting from 0.000")
    assert "Invalid from 0.4" in edge
    assert "t_edge" in edge
    shows(page, ".why-not", "Above 1 for one frame only")
    shows(page, ".why-not", "Blind between 0.")
    line_of(page, 3).click()
    shows(page, ".why-not", "Never armed: ")
    page.go_back()
    shows(page, "#shot-title", "Shot 2, not live")
    page.goto(monitor.url + "?shot=gone")
    shows(page, "#shot-notes", "The monitor has no shot named gone")


def test_the_locked_mode_is_ranked_first_in_shot_9004(page, monitor):
    page.goto(monitor.url)
    shows(page, "#moment", "At the alarm")
    first = page.locator("#detectors tbody tr").first
    first.wait_for()
    name, _, _, calm_score, _ = first.locator("td").all_inner_texts()
    assert name == "locked_mode"
    assert float(calm_score) < 1
    assert first.locator(".raises").count() == 1
    shows(page, "#signals", "good")


def test_a_pulse_of_1000_s_is_drawn_and_explained(page, monitor):
    page.goto(monitor.url + "?shot=shot4-20240101T000000Z")
    shows(page, "#detectors tbody tr:first-child", "locked_mode")
    shows(page, "#moment", "At the alarm, 999.910")
    times = plotted(page, "track", "time")
    assert (times[0], times[-1]) == (0, 999.99)
    assert len(times) < 2000


def test_a_zoom_ends_when_another_shot_is_opened(page, monitor):
    page.goto(monitor.url)
    line_of(page, 2).click()
    shows(page, "#shot-title", "Shot 2,")
    whole = axis_range(page, "scores")
    drag_to_zoom(page, "#time-plots")
    wait_until(lambda: axis_range(page, "scores") != whole, "the zoom")
    line_of(page, 4).click()
    shows(page, "#shot-title", "Shot 4,")
    assert axis_range(page, "scores") == whole
    assert axis_range(page, "scores", "x") == pytest.approx([0, 0.59 * 1.01])


def test_the_keyboard_alone_finds_opens_and_zooms_a_shot(page, monitor):
    page.goto(monitor.url)
    shows(page, "#listed", "1 to 50")
    tab_to(page, "#older")
    page.keyboard.press("Enter")
    shows(page, "#listed", "51 to 100")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("2025-01-02")
    shows(page, "#listed", "1 to 24 of 24")
    tab_to(page, "#shots a")
    page.keyboard.press("Enter")
    shows(page, "#shots .chosen", "2025-01-0")
    shows(page, "#shot-title", "Shot 1, not live")
    assert page.evaluate("document.activeElement.matches('.chosen a')")
    assert len(plotted(page, "track", "time")) == 30
    tab_to(page, "#time-plots")
    page.keyboard.press("+")
    start, end = axis_range(page, "scores", "x")
    assert end - start == pytest.approx(0.29 * 1.01 / 2)
    page.keyboard.press("0")
    assert axis_range(page, "scores", "x") == pytest.approx([0, 0.29 * 1.01])
