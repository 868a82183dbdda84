"""Reports, in a real browser."""

from dataclasses import replace

import numpy as np
import pytest

from rtpredict import compare
from rtpredict.analysis.scoring import score_shots
from rtpredict.analysis.studies.result import Row, Study
from rtpredict.archive import write_shots
from rtpredict.engine import Engine
from rtpredict.simulator import simulate
from rtpredict.spec.setup import load_setup
from tests.monitor.rigs import MARKUP, network, plotted
from tests.report.pages import write_evaluation_report, write_study_report
from tests.support import rtpredict

HOSTILE = f"</script><!--{MARKUP}"


@pytest.fixture(scope="module")
def shots():
    return list(simulate("sim", 40, seed=4))


def evaluated(setup, shots, *, known=True, keep=10):
    engine = Engine(setup)
    runs = [(shot, engine.run(shot, features=True)) for shot in shots]
    return score_shots(runs, setup.outline(), setup if known else None, keep_runs=keep)


def opened(page, path):
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]")
    assert page.locator(".figures .plot > *").count() == page.locator(".figures h2").count()
    return page.locator(".figures h2").all_inner_texts()


def test_the_papers_figures_and_the_traces_with_failures_first(page, tmp_path, shots):
    setup = load_setup("sim", ["collisionality", network(tmp_path, MARKUP)])
    renamed = [
        replace(shot, label=replace(shot.label, cause=HOSTILE))
        if shot.label.cause == "radiative-collapse"
        else shot
        for shot in shots
    ]
    evaluation = evaluated(setup, renamed)
    write_evaluation_report(tmp_path / "report.html", evaluation)
    assert opened(page, tmp_path / "report.html") == [
        f"Predicted against true time: {MARKUP}",
        "Threshold scan: collisionality",
        f"Threshold scan: {MARKUP}",
        "ROC",
        "Warning time",
        "The ν*–β plane",
    ]
    assert "SIMULATED" in page.inner_text("h1")
    assert HOSTILE in page.inner_text("#causes")
    assert HOSTILE in page.inner_text("#rows")
    counts = [int(text) for text in page.locator("#counts strong").all_inner_texts()]
    assert counts[:4] == list(evaluation.overall.counts.values())
    failures = sum(counts[1:4])
    passed = [text == "good" for text in page.locator("#rows td:nth-child(2)").all_inner_texts()]
    assert failures > 0
    assert passed == [False] * failures + [True] * (40 - failures)

    shot, trace = next(run for run in evaluation.runs if run[1].alarm_time)
    page.click(f"#rows button:text-is('{shot.number}')")
    assert plotted(page, "track", "time") == trace.time.tolist()
    assert plotted(page, "alarm", "time") == [trace.alarm_time]
    assert plotted(page, "event", "time") == [shot.label.disruption_time]
    assert "locked_mode" in page.inner_text("#detectors")
    page.fill("#filter", "locked-mode")
    locked = sum(shot.label.cause == "locked-mode" for shot in shots)
    assert page.locator("#rows tr").count() == locked


@pytest.mark.parametrize("case", ["unlabelled", "quiet", "no set-up", "blind", "one frame"])
def test_shots_that_allow_few_figures(page, tmp_path, shots, case):
    few = {
        "unlabelled": [replace(shot, label=None) for shot in shots[:3]],
        "quiet": [shot for shot in shots if not shot.label.cause],
        "no set-up": shots,
        "blind": [replace(shot, signals={}) for shot in shots],
        "one frame": [
            replace(shots[0], time=shots[0].time[:1], armed=shots[0].armed[:1], signals={})
        ],
    }[case]
    setup = load_setup("sim", [network(tmp_path)], advise=["collisionality"])
    write_evaluation_report(tmp_path / "r.html", evaluated(setup, few, known=case != "no set-up"))
    assert ("ROC" in opened(page, tmp_path / "r.html")) == (case in ("no set-up", "blind"))
    assert page.locator("#rows tr").count() == len(few)
    assert plotted(page, "track", "time")


def test_thousands_of_shots_are_listed_a_page_at_a_time(page, tmp_path, shots):
    many = [replace(shots[number % 40], number=number) for number in range(5000)]
    setup = load_setup("sim", ["collisionality"])
    write_evaluation_report(tmp_path / "r.html", evaluated(setup, many, keep=60))
    assert (tmp_path / "r.html").stat().st_size < 4e6
    opened(page, tmp_path / "r.html")
    assert page.inner_text("#found") == "100 of 5000 shown"
    page.fill("#filter", "4999")
    assert page.locator("#rows tr").count() == 1


def test_shots_that_a_model_was_trained_on_are_owned_up_to_at_the_top(tmp_path, shots):
    model = network(tmp_path)
    model.write_text(
        model.read_text().replace("simulated = true", "simulated = true, shots = [1, 2]")
    )
    write_evaluation_report(
        tmp_path / "r.html", evaluated(load_setup("sim", [model]), shots, keep=0)
    )
    top = (tmp_path / "r.html").read_text().partition("</header>")[0]
    assert "a model was trained on 2 of these shots" in top


@pytest.mark.parametrize("keys", [[0.5, 1.0, 2.0], ["plain", HOSTILE, "$$x$$"], ["alone"]])
def test_a_study(page, tmp_path, shots, keys):
    rows = [
        Row(key, evaluated(load_setup("sim", ["collisionality"], thresholds=level), shots), HOSTILE)
        for index, key in enumerate(keys)
        for level in [{"collisionality": 0.5 * 2**index}]
    ]
    study = Study(HOSTILE, HOSTILE, HOSTILE, ("failure_rate", "auc", "time_residual"), rows)
    write_study_report(tmp_path / "study.html", study)
    titles = opened(page, tmp_path / "study.html")
    assert "ROC" in titles
    assert ("Failure rate (Windsor)" in titles) == (len(keys) > 1)
    assert HOSTILE in page.inner_text("h1")
    assert "Never alarm" in page.inner_text("#study")
    assert "Armed by the profile's own rule" in page.inner_text("#profile-arming")
    cells = page.locator("#study td:nth-child(2)").all_inner_texts()[:-1]
    assert [cell.split()[0] for cell in cells] == [
        f"{row.evaluation.overall.figures['failure_rate'].value:.3f}" for row in rows
    ]


def test_a_comparison_holds_its_tables_and_each_disagreement_with_both_traces(
    page, tmp_path, shots
):
    archive, report = tmp_path / "shots.parquet", tmp_path / "r.html"
    write_shots(shots, archive)
    models = {"collisionality": "collisionality", MARKUP: network(tmp_path)}
    found = compare(archive, "sim", models, report=report)
    assert opened(page, report) == [f"collisionality minus {MARKUP}", "ROC", "Warning time"]
    assert "SIMULATED" in page.inner_text("h1")
    printed = str(found).partition("The outcomes differ")[0]
    assert " ".join(printed.split()) in " ".join(page.inner_text("main").split())
    listed = page.locator("#rows button").all_inner_texts()
    assert listed == [str(shot) for shot in found.shots["shot"] for _ in models]

    last = found.shots.row(-1, named=True)
    for place, name in enumerate(models):
        page.locator("#rows tr").nth(place - len(models)).click()
        assert f"Shot {last['shot']} under {name}" in page.inner_text("#shot-title")
        alarm = last[f"{name}.alarm_time"]
        assert plotted(page, "alarm", "time") == ([] if alarm is None else [alarm])
        for index, (model, scores) in enumerate(found.scores.items()):
            highest = scores.trace.filter(shot=last["shot"])[f"{model}.score"].max()
            drawn = np.nanmax(plotted(page, "track", f"score{index}"))
            assert drawn == pytest.approx(min(highest, 0.95 * 30), rel=1e-3)


def test_a_comparison_of_models_that_agree_says_so(page, tmp_path, shots):
    write_shots(shots[:8], tmp_path / "shots.parquet")
    models = ["--machine", "sim", *["--model", "collisionality"] * 2]
    rtpredict("compare", tmp_path / "shots.parquet", *models, "--report", tmp_path / "r.html")
    opened(page, tmp_path / "r.html")
    assert "same outcome" in page.inner_text("#agreement")


@pytest.mark.parametrize("command", [["evaluate"], ["replay", "--speed", "max"]])
def test_the_commands_write_one(page, tmp_path, shots, command):
    write_shots(shots[:8], tmp_path / "shots.parquet")
    models = ["--machine", "sim", "--model", "collisionality"]
    rtpredict(*command, tmp_path / "shots.parquet", *models, "--report", tmp_path / "r.html")
    assert "The ν*–β plane" in opened(page, tmp_path / "r.html")
    assert "against a limit of" in page.inner_text("#detectors")
