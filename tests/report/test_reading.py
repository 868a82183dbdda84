"""What a reader does with a report, in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pytest

import rtpredict
from rtpredict.analysis.studies.result import Row, Study
from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.setup import load_setup
from rtpredict.spec.shot import Label
from tests.monitor.rigs import LOCKED, drag_to_zoom, network, plotted, shows, tab_to
from tests.report.pages import write_evaluation_report, write_study_report
from tests.report.test_report import evaluated, opened
from tests.report.test_why import CALM, shot_of
from tests.support import wait_until

LONG = "a_cause_with_a_very_long_name_" * 8


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """A report of one shot of each outcome, with room for the traces of four."""
    folder = tmp_path_factory.mktemp("made-up")
    disrupts, stronger = Label(1.0, "locked-mode"), LOCKED | {"locked_mode": 1.4}
    cases = {
        1: (CALM * 2, None, 1),
        2: (CALM * 2, Label(3.0), [1] * 60 + [0] * 40),  # It disrupts later.
        3: (CALM + CALM[:40] + [LOCKED] * 10, disrupts, 1),
        10: ([*CALM, *CALM[:30], LOCKED, *CALM[:18], stronger], Label(1.0, LONG), 1),
        20: (CALM + CALM[:48] + [LOCKED] * 2, disrupts, 1),
        30: (CALM + [LOCKED] * 50, Label(), 1),
        40: (CALM + [LOCKED] * 50, disrupts, 1),
    }
    shots = [
        replace(shot_of(plasmas, armed), number=number, label=label)
        for number, (plasmas, label, armed) in cases.items()
    ]
    setup = load_setup("sim", [network(folder, "a_model_with_a_long_name_" * 4)])
    write_evaluation_report(folder / "report.html", evaluated(setup, shots, keep=4))
    return folder / "report.html"


def column(page, index):
    return page.locator(f"#rows td:nth-child({index})").all_inner_texts()


def test_a_missed_disruption_says_why_at_the_highest_frame_that_was_in_time(page, made_up):
    opened(page, made_up)
    page.click("#rows button:text-is('10')")
    shows(page, "#moment", "At the highest score that was still in time, 0.800")
    shows(page, ".why-not", "Above 1 for one frame only")
    page.click("#rows button:text-is('20')")
    shows(page, ".why-not", "which is too late")


def test_the_list_filters_by_outcome_and_sorts_by_keyboard(page, made_up):
    opened(page, made_up)
    for text, shots in {"missed": ["10"], "late": ["10", "20"], "false alarm": ["30"]}.items():
        page.fill("#filter", text)
        assert column(page, 1) == shots
    page.fill("#filter", "")
    page.select_option("#outcome", "left_out")
    assert column(page, 1) == ["1"]
    page.select_option("#outcome", "")
    tab_to(page, "[data-column=shot] button")
    page.keyboard.press("Enter")
    assert column(page, 1) == ["1", "2", "3", "10", "20", "30", "40"]
    tab_to(page, "[data-column=alarm_time] button")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert column(page, 1) == ["20", "3", "30", "40", "10", "1", "2"]
    tab_to(page, "#rows button")
    page.keyboard.press("Enter")
    shows(page, "#shot-title", "Shot 20")
    assert page.evaluate("document.activeElement.textContent") == "20"


def test_failures_get_the_traces_and_another_row_says_how_to_get_one(page, made_up):
    opened(page, made_up)
    assert set(page.locator("#rows button:not(.no-trace)").all_inner_texts()) == {
        "10",
        "20",
        "30",
        "40",
    }
    page.click("#rows button:text-is('3')")
    shows(page, "#no-trace", "--shot 3 --report")
    assert not page.is_visible("#open-shot")
    page.click("#rows button:text-is('30')")
    assert page.is_visible("#open-shot")
    assert not page.is_visible("#no-trace")


def test_long_names_wrap_and_push_no_number_out_of_sight(page, made_up):
    page.set_viewport_size({"width": 1200, "height": 900})
    opened(page, made_up)
    overflowing = """[...document.querySelectorAll("html, .panel, .scroll, td")]
        .filter((each) => each.scrollWidth > each.clientWidth + 1)
        .map((each) => each.outerHTML.slice(0, 80))"""
    assert page.evaluate(overflowing) == []


@pytest.fixture(scope="module")
def shots():
    return list(simulate("sim", 40, seed=4, first=9001))


@pytest.mark.parametrize("model", ["collisionality", "sim-perceptron"])
def test_a_threshold_that_is_read_out_gives_that_result_when_it_is_typed(
    page, tmp_path, shots, model
):
    def failure_rate(typed):
        setup = load_setup("sim", [model], thresholds={model: float(typed)})
        return f"{evaluated(setup, shots, keep=0).overall.figures['failure_rate'].value:.1%}"

    evaluation = evaluated(load_setup("sim", [model]), shots, keep=0)
    write_evaluation_report(tmp_path / "r.html", evaluation)
    opened(page, tmp_path / "r.html")
    scan = page.locator(".figures .panel", has_text="Threshold scan")
    fewest, best = re.search(
        r"fewest, (\S+), .*=(\S+)", scan.locator("small").inner_text()
    ).groups()
    assert (
        fewest
        == failure_rate(best)
        == f"{evaluation.overall.figures['best_failure_rate'].value:.1%}"
    )
    tab_to(page, "input[type=range]")
    for _ in range(3):
        page.keyboard.press("PageDown")
        typed, rate = re.search(r"=(\S+) .*?: (\S+)", scan.locator("output").inner_text()).groups()
        assert rate == failure_rate(typed)
    scan.locator(".plot").hover()
    shows(page, ".readout", f"--threshold {model}=")

    roc = page.locator(".figures .panel", has_text="ROC").locator(".plot")
    roc.scroll_into_view_if_needed()
    x, y = page.evaluate(
        """(id) => {
            const view = Bokeh.index.roots.find((each) => each.el.parentElement.id === id);
            const { x, y } = view.model.renderers.at(-1).data_source.data;
            const [{ x_scale, y_scale }, middle] = [view.frame, x.length >> 1];
            return [x_scale.compute(x[middle]), y_scale.compute(y[middle])];
        }""",
        roc.get_attribute("id"),
    )
    roc.hover(position={"x": x, "y": y})
    page.locator(".readout", has_text=re.compile("--threshold .* caught in time")).first.wait_for()


def test_a_logarithmic_axis_keeps_its_numbers_when_it_is_zoomed(page, made_up):
    ticks = """() => {
        const plot = Bokeh.documents.map((each) => each.get_model_by_name("scores")).find(Boolean);
        return [plot.y_range.start, plot.y_range.end, plot.left[0].ticker.ticks];
    }"""
    opened(page, made_up)
    assert page.evaluate(ticks)[2] == [0.01, 0.1, 1, 10]
    drag_to_zoom(page, "#time-plots", size=(0.2, 0.02))
    wait_until(lambda: page.evaluate(ticks)[0] > 0.01, "the zoom")
    low, high, shown = page.evaluate(ticks)
    assert high / low < 2
    assert len([tick for tick in shown if low <= tick <= high]) >= 3


def test_a_row_shows_the_event_that_its_warning_is_measured_to(page, tmp_path):
    shot = next(simulate("sim", 1, seed=3, kind="density-limit"))
    write_shots([shot], tmp_path / "shot.csv")
    rtpredict.evaluate(
        tmp_path / "shot.csv",
        "sim",
        "collisionality",
        event="precursor",
        report=tmp_path / "r.html",
    )
    opened(page, tmp_path / "r.html")
    alarm, event, warning = (column(page, index)[0].split() for index in (4, 5, 6))
    assert event[-1] == "precursor"
    assert float(event[0]) == pytest.approx(shot.label.precursor_end, abs=1e-3)
    assert float(event[0]) - float(alarm[0]) == pytest.approx(float(warning[0]) / 1e3, abs=2e-3)


def test_a_scan_is_sorted_and_each_row_has_its_own_window(page, tmp_path, shots):
    rows = [
        Row(key, evaluated(load_setup("sim", ["collisionality"], mitigation_time=key / 100), shots))
        for key in (8, 1, 4, 2)
    ]
    write_study_report(tmp_path / "s.html", Study("", "", "", ("failure_rate",), rows))
    opened(page, tmp_path / "s.html")
    assert page.locator("#study td:first-child").all_inner_texts() == [*"1248", "Never alarm"]
    scan = "Bokeh.documents[0].get_model_by_name('scan').data_source.data.x"
    assert page.evaluate(f"Array.from({scan})") == [1, 2, 4, 8]
    np.testing.assert_allclose(plotted(page, "windows", "x0"), [10, 20, 40, 80])
    windows = page.locator("#study td:nth-child(4)").all_inner_texts()[:-1]
    assert [text.split()[0] for text in windows] == ["10", "20", "40", "80"]


def test_the_filter_finds_causes_phases_and_parts_of_words(page, tmp_path):
    late = CALM + CALM[:48] + [LOCKED] * 2
    cases = {1: (CALM * 2, Label(1.0, "VDE")), 2: (late, Label(1.0, "ramp-down trip"))}
    cases[3] = CALM + CALM[:40] + [LOCKED] * 10, Label(1.0, "late VDE")
    shots = [replace(shot_of(x), number=n, label=label) for n, (x, label) in cases.items()]
    setup = load_setup("sim", [network(tmp_path)])
    write_evaluation_report(tmp_path / "r.html", evaluated(setup, shots))
    opened(page, tmp_path / "r.html")
    for text, found in {"late VDE": ["1", "3"], "miss": ["1"], "ramp-down": ["2"]}.items():
        page.fill("#filter", text)
        assert column(page, 1) == found


def test_a_shot_shows_its_measured_current_its_request_and_its_driver(page, tmp_path):
    shot = next(simulate("sim", 1, seed=3, kind="density-limit"))
    shot.signals["ip"][-3:] = 500.0  # The engine rejects these, and holds the value before.
    setup = load_setup("sim", ["sim-perceptron"], request=["collisionality"])
    evaluation = evaluated(setup, [shot])
    write_evaluation_report(tmp_path / "r.html", evaluation)
    opened(page, tmp_path / "r.html")
    assert plotted(page, "track", "measured")[-1] == pytest.approx(500e-6)
    assert plotted(page, "request", "time") == [evaluation.shots[0].requests["collisionality"]]
    shows(page, "#shot-notes", "raises the score most")
    shows(page, "#detectors .why", "raises the score most")
    assert "1 shots" not in page.inner_text("main")
