"""Every kind of model at once, with a forest of a million nodes, wherever a model can run."""

import json

import polars as pl
import pytest

import rtpredict as api
from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from rtpredict.spec.model import save_model
from rtpredict.wire import FramePublisher
from tests.classifiers import EVERY_KIND, forest
from tests.monitor.rigs import LOCKED, Feed, Monitor, shows
from tests.support import rtpredict, serve, wait_until

NAMES = [*EVERY_KIND, "large"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, make in (EVERY_KIND | {"large": lambda: forest(500, 10)}).items():
        save_model(make(), folder / f"{name}.toml")
    return [folder / f"{name}.toml" for name in NAMES]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("shots") / "shots.parquet"
    write_shots(simulate("sim", 3, kind="locked-mode"), path)
    return path


def test_serve_replay_evaluate_a_recording_and_the_page_agree(
    page, runtime, stack, models, archive
):
    expected = api.evaluate(archive, machine="sim", models=models)
    scores = [column for column in expected.trace.columns if column.endswith(".score")]
    assert len(scores) == len(NAMES) and all(expected.trace[each].max() > 1 for each in scores)

    monitor = stack.enter_context(Monitor(runtime, "--record", runtime / "recorded"))
    stack.enter_context(serve(runtime, "--machine=sim", *(f"--model={path}" for path in models)))
    monitor.wait_for("watching")
    trace = runtime / "trace.parquet"
    replayed = rtpredict("replay", archive, "--speed=max", "--json", "--trace", trace).stdout
    assert json.loads(replayed)["summary"]["setup_id"] == expected.summary["setup_id"]
    compared = ["shot", "time", "state", *scores]
    assert pl.read_parquet(trace).select(compared).equals(expected.trace.select(compared))

    # The recordings bring their own set-up, with the weights.
    wait_until(lambda: len([*(runtime / "recorded").glob("*.rtrec")]) == 3, "the recordings")
    recorded = api.evaluate(runtime / "recorded")
    assert recorded.summary["setup_id"] == expected.summary["setup_id"]
    assert recorded.trace.select(compared).equals(expected.trace.select(compared))

    page.goto(monitor.url)
    with FramePublisher() as publisher:
        publisher.wait_for_service()
        with Feed(publisher, shot=41) as feed:
            shows(page, "#state", "OK")
            for name in NAMES:
                shows(page, "#detail", name)
            feed.signals = LOCKED
            shows(page, "#state", "ALARM")
    shows(page, "#moment", "At the alarm")
    shows(page, "#detectors tbody tr:first-child", "locked_mode")


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_study_of_faults_finds_each_kind_invalid_without_its_signal(kind, archive):
    found = api.study(archive, "faults", machine="sim", models={kind: EVERY_KIND[kind]()})
    dropped = found.summary["kinds"]["dropped"]
    assert found.summary["caught"] > 0
    assert dropped["invalid_misses"]["worst_share"] > 0.5
    assert dropped["silent_misses"]["worst_share"] == 0
