from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from rtpredict.archive import trace_writer, write_shots, writing
from rtpredict.engine import Engine
from rtpredict.spec.errors import InputError, RunError
from rtpredict.spec.machine import Machine
from rtpredict.spec.shot import Label
from tests.archive.samples import assert_same, read, saved, table
from tests.spec.test_files import disk_with


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(writing, "PART_ROWS", 50)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_shots_come_back_as_they_were_written(name, clean, tmp_path):
    labels = [Label(0.3, "density-limit", 0.1, 0.29), Label(), None, Label(None, "x", 0.1, 0.2)]
    armed = np.resize(np.array([1, 0, -1], np.int8), 30)
    shots = [
        replace(clean[0], number=number, label=label, armed=armed, simulated=number == 2)
        for number, label in enumerate(labels)
    ]
    write_shots(iter(shots), tmp_path / name)
    site = Machine(format_version=1, name="", source="", columns={"ip": {"unit": "MA"}})
    back = read(tmp_path, site)
    assert_same(back, shots, rtol=0)
    assert [(s.label, s.simulated) for s in back] == [(s.label, s.simulated) for s in shots]


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="format_version is 2; upgrade"):
        read(saved(tmp_path, table().with_columns(format_version=2)))


def test_a_trace_has_a_row_a_frame_and_no_formula(clean, tmp_path):
    engine = Engine.load("cmod", "greenwald")
    traces = [engine.run(shot, features=True) for shot in clean * 2]
    with trace_writer(tmp_path / "trace.csv") as write:
        for trace in traces:
            write(replace(trace, scores={"=1+1": trace.scores["greenwald"]}))
    rows = pl.read_csv(tmp_path / "trace.csv")
    assert rows["shot"].to_list() == ([11] * 30 + [12] * 30) * 2
    assert rows["state"][0] == "idle"
    assert rows["n_e.status"].gather([0, 29]).to_list() == ["starting", "good"]
    assert rows["ready"].to_list() == rows["reason"].is_null().to_list()
    assert set(rows["ready"]) == {False, True}
    assert rows["'=1+1.score"][0] is None
    scores = np.concatenate([trace.scores["greenwald"] for trace in traces])
    np.testing.assert_array_equal(rows["'=1+1.score"], scores)
    np.testing.assert_array_equal(
        rows["greenwald_fraction"][:30], traces[0].features["greenwald_fraction"]
    )


def test_a_failure_leaves_the_old_file_and_nothing_else(clean, tmp_path):
    def failing():
        yield from clean * 3
        raise KeyboardInterrupt

    path = saved(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt):
        write_shots(failing(), path, force=True)
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        write_shots(clean, tmp_path / "a.xlsx")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_a_trace_and_simulated_shots_may_be_replaced_by_their_like(ending, clean, tmp_path):
    path = tmp_path / f"trace{ending}"
    for shot in clean:
        with trace_writer(path) as write:
            write(Engine.load("cmod", "greenwald").run(shot))
    assert set((pl.read_csv if ending == ".csv" else pl.read_parquet)(path)["shot"]) == {12}
    simulated = [replace(shot, simulated=True) for shot in clean]
    with pytest.raises(InputError, match="not marked as shots from"):
        write_shots(simulated, path)
    write_shots(simulated, path, force=True)
    write_shots(simulated[:1], path)
    assert len(read(path)) == 1
    with pytest.raises(InputError, match="not marked as a trace"), trace_writer(path):
        pass


@pytest.mark.parametrize(
    "content",
    [
        b"shot,time,ip,simulated\n1,0.0,1e6,\n",
        b"shot,time,ip,simulated\n1,0.0,1e6,true\n",
        b"shot,time,simulated,format_version\n1,0.0,true,1\n2,0.0,,1\n",
        b"shot,time,simulated,format_version\n1,0.0,true,1\n2,0.0,false,1\n",
        b"shot,time,state\n1,0.0,ok\n",
        b"Zeit;Strom \xb5\n1;2,5\n",
    ],
)
def test_a_table_that_only_looks_like_ours_is_kept(content, clean, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_bytes(content)
    with pytest.raises(InputError, match="force"):
        write_shots(clean, path)
    with pytest.raises(InputError, match="force"), trace_writer(path):
        pass
    assert path.read_bytes() == content
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("room", [100, 6000])
def test_a_full_disk_gives_one_message(name, room, clean, tmp_path):
    rng = np.random.default_rng(0)
    shots = [replace(clean[0], number=n, signals={"ip": rng.random(30)}) for n in range(60)]
    with pytest.raises(RunError, match=f"^cannot write {tmp_path / name}: "), disk_with(room):
        write_shots(shots, tmp_path / name)
    assert not list(tmp_path.iterdir())
