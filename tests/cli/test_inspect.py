import json
import subprocess
import sys

import polars as pl

from tests.archive.samples import saved, table
from tests.support import rtpredict


def test_it_counts_gaps_and_rejected_samples(tmp_path):
    time, first = pl.col("time"), pl.col("shot") == 11
    rows = table().with_columns(
        pl.when(first & time.is_between(0.105, 0.205)).then(0).otherwise("n_e").alias("n_e"),
        -pl.col("ip") / 1e6,
        q95=pl.when(first).then(3.0),
    )
    path = saved(tmp_path, rows.rename({"ip": "Ipl"}))
    found = json.loads(rtpredict("inspect", path, "--column", "ip=[MA]", "--json").stdout)
    ip, density = found["signals"]["ip"], found["signals"]["n_e"]
    assert ip["taken_from"] == ["Ipl [MA] * 1e+06"]
    assert [round(ip["low"], 1), round(ip["high"], 1)] == [808000.5, 1040800.5]
    assert (density["rejected"], density["expired"], density["longest_gap"]) == (10, 4, 0.1)
    assert found["signals"]["q95"]["shots_without"] == [12]
    assert [shot["label"]["disruption_time"] for shot in found["shots"]] == [0.31, None]
    assert found["models"]["greenwald"] is None
    assert found["models"]["edge-greenwald"] == "lacks n_edge"


def test_it_shows_a_doubtful_unit_that_evaluate_refuses(tmp_path):
    path = saved(tmp_path, table().drop("a_minor").with_columns(pl.col("ip") / 1e6))
    labels = saved(tmp_path, "shot,t_disrupt,cause\n11,0.3,\x1b[2JVDE\n", "list.csv")
    shown = rtpredict("inspect", path, "--machine", "cmod", "--labels", labels).stdout
    assert "the unit of ip is in doubt" in shown
    assert "1 [2JVDE, 1 no label" in shown
    refusal = rtpredict("evaluate", path, "--machine", "cmod", "--model", "greenwald", status=2)
    assert "--column 'ip=ip[MA]'" in shown
    assert "--column 'ip=ip[MA]'" in refusal.stderr
    fixed = rtpredict(
        "inspect", path, "--machine", "cmod", "--column", "ip=ip[MA]", "--shot", "12-20"
    )
    assert "1 shot, 30 frames" in fixed.stdout
    assert "can run" in fixed.stdout


def test_a_table_in_common_units_loads_no_heavy_library(tmp_path):
    path = saved(tmp_path, table().with_columns(pl.col("ip") / 1e6).rename({"ip": "ip [MA]"}))
    script = (
        "import sys; from rtpredict.archive import open_archive;"
        "list(open_archive(sys.argv[1]).shots());"
        "print({'pint', 'xarray', 'h5py', 'pandas', 'pyarrow', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "set()\n"
