"""The monitor with a real Prometheus and with keys, and the pages in Firefox."""

import json
import shutil
import socket
from contextlib import suppress
from urllib.parse import urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from rtpredict import FramePublisher, evaluate
from rtpredict.archive import write_shots
from rtpredict.simulator import simulate
from tests.compiling import compile_for_shots
from tests.monitor.rigs import LOCKED, Feed, Monitor, played, room
from tests.service.test_keys import Site
from tests.support import DOOMED, QUIET, Process, wait_until

pytestmark = pytest.mark.usefixtures("runtime")


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


def test_prometheus_scrapes_the_metrics(tmp_path):
    prometheus, address = installed("prometheus"), f"127.0.0.1:{free_port()}"

    def query(expression):
        url = f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=10) as answer:
            return [float(each["value"][1]) for each in json.load(answer)["data"]["result"]]

    with room(tmp_path) as (_, monitor, publisher), Feed(publisher) as feed:
        job = {
            "job_name": "rtpredict",
            "static_configs": [{"targets": [urlsplit(monitor.url).netloc]}],
        }
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))  # JSON is YAML.
        flags = [f"--config.file={tmp_path}/prometheus.yml", f"--web.listen-address={address}"]
        with Process(tmp_path, [prometheus, *flags, f"--storage.tsdb.path={tmp_path}/data"]):
            wait_until(lambda: query("rtpredict_ready") == [1], "a scrape")
            setup_id = monitor.status()["service"]["setup_id"]
            assert query(f'rtpredict_setup_info{{setup_id="{setup_id}"}}') == [1]
            assert query("rtpredict_test") == query("up") == [1]
            feed.signals = LOCKED | {"t_edge": None}
            stale = 'rtpredict_signal_status{signal="t_edge", status="stale"}'
            wait_until(lambda: query(stale) == query("rtpredict_alarms_total") == [1], "the alarm")
            assert query('rtpredict_state{state="alarm"}') == [1]
            assert 0 < query("histogram_quantile(0.5, rtpredict_latency_seconds_bucket)")[0] < 0.05


def test_a_monitor_with_keys_records_and_one_with_a_wrong_key_says_why_it_cannot(tmp_path):
    site = Site(tmp_path)

    def monitor(name):
        keys = [f"--key={tmp_path}/{name}.key_secret", f"--service-key={tmp_path}/service.key"]
        return Monitor(
            tmp_path,
            f"--monitor={site.at['monitor']}",
            *keys,
            "--record",
            tmp_path / "shots" / name,
        )

    with (
        monitor("watchers/mitigation") as allowed,
        monitor("stranger") as stranger,
        site.serve(),
        site.client(FramePublisher, "control") as publisher,
    ):
        publisher.wait_for_service()
        allowed.wait_for("watching")
        for each in played([DOOMED] * 10):
            publisher.send(each)
        allowed.wait_for("recorded")
        assert json.loads(allowed.get("shots"))["shots"][0]["alarm"]
        assert "not among those allowed" in wait_until(lambda: stranger.status()["refusal"])
        assert stranger.status()["state"] == "silent"
        assert not list((tmp_path / "shots" / "stranger").iterdir())


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    log = tmp_path_factory.mktemp("firefox") / "firefox.log"
    options = {"bin": installed("firefox-esr", "firefox"), "port": free_port(), "headless": True}
    marionette = pytest.importorskip("marionette_driver.marionette")
    compile_for_shots()
    driver = marionette.Marionette(**options, gecko_log=str(log))
    try:
        driver.start_session()
        yield driver
    finally:
        driver.cleanup()


def test_the_page_in_firefox(firefox, tmp_path):
    def shows(selector, text):
        script = "return document.querySelector(arguments[0])?.textContent ?? ''"
        wait_until(lambda: text in firefox.execute_script(script, [selector]), text)

    with room(tmp_path) as (_, monitor, publisher):
        firefox.navigate(monitor.url)
        shows("#state", "IDLE")
        for each in played([QUIET] * 30 + [LOCKED] * 10, shot=7):
            publisher.send(each)
        shows("#state", "ALARM")
        shows("#shots", "net at 0.310")
        shows("#shot-title", "Shot 7, ended")
        shows("#detectors tbody tr", "locked_mode")
        drawn = "return Bokeh.documents[0].get_model_by_name('track').data.time.length"
        assert firefox.execute_script(drawn, sandbox=None) == 40


def test_a_report_in_firefox(firefox, tmp_path):
    def value(expression):
        return firefox.execute_script(f"return {expression}", sandbox=None)

    archive, report = tmp_path / "shots.parquet", tmp_path / "report.html"
    write_shots(simulate("sim", 8, seed=4), archive)
    scores = evaluate(archive, "sim", "sim-perceptron", report=report)
    shot = scores.shots.drop_nulls("alarm_time").row(-1, named=True)
    firefox.navigate(report.as_uri())
    wait_until(lambda: value("document.body.dataset.ready"), "the plots")
    panels, drawn = (
        value(f"document.querySelectorAll('.figures {part}').length")
        for part in ("h2", ".plot > *")
    )
    assert panels == drawn > 3
    firefox.find_element("xpath", f"//*[@id='rows']//button[.='{shot['shot']}']").click()
    assert f"Shot {shot['shot']}:" in firefox.find_element("id", "shot-title").text
    assert "Score if calm" in firefox.find_element("id", "detectors").text
    alarm = "Bokeh.documents.map((each) => each.get_model_by_name('alarm')).find(Boolean)"
    assert value(f"{alarm}.data.time[0]") == shot["alarm_time"]
