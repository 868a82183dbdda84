"""A table or a Dataset in memory gives the same shots as a plain CSV file."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray

from rtpredict.archive import open_archive
from rtpredict.spec.errors import InputError
from rtpredict.spec.shot import Label
from tests.archive.samples import assert_same, read, saved, table

FRAME = table().to_pandas()
DATASET = xarray.Dataset.from_dataframe(FRAME).rename(index="idx").set_coords(["shot", "time"])
DURATIONS = pd.to_timedelta(FRAME["time"], unit="s")

FORMS = {
    "Polars": table(),
    "a query": table().lazy().filter(pl.col("shot") > 0),
    "pandas": FRAME,
    "a MultiIndex": FRAME.set_index(["shot", "time"]),
    "an index that repeats columns": FRAME.set_index(["shot", "time"], drop=False),
    "types that allow missing values": FRAME.astype({"shot": "Int64", "ip": "Float64"}),
    "objects": FRAME.astype(object),
    "categories": FRAME.astype({"shot": "category"}),
    "durations": FRAME.assign(time=DURATIONS).set_index("time"),
    "disruption-py's Dataset": DATASET,
    "a Dataset with a MultiIndex": DATASET.drop_vars("idx").set_index(idx=["shot", "time"]),
    "a Dataset with durations": DATASET.assign_coords(time=("idx", DURATIONS.to_numpy())),
    "a grid": FRAME.set_index(["shot", "time"]).to_xarray(),
    "a tree": xarray.DataTree.from_dict({"signals": DATASET}),
    "several": [table().filter(shot=11), FRAME[FRAME["shot"] == 12]],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_in_memory_is_the_same(form, clean):
    assert_same(read(FORMS[form]), clean)


def test_tables_and_files_mix(clean, tmp_path):
    path = saved(tmp_path, table().filter(shot=11))
    archive = open_archive([path, table().filter(shot=12)])
    assert_same(list(archive.shots()), clean)
    assert (archive.paths, str(archive)) == ([path], f"{path}, DataFrame 2")


def test_a_shot_list_may_be_a_table():
    listed = pd.DataFrame({"shot": [11, 12], "t_disrupt": [None, 0.3], "cause": [None, "VDE"]})
    found = open_archive(FRAME, labels=listed.set_index("shot"), causes="vde", shots=12)
    assert found.labels == {12: Label(0.3, "VDE")}


def test_another_object_is_refused():
    with pytest.raises(InputError, match="type dict; give a path"):
        open_archive({"time": [0.0]})


def test_samples_come_before_binning():
    rows = table(step=0.001).with_columns(ip=pl.when(shot=11).then("ip"))
    (first, time, values), (second, nothing, _) = open_archive(rows).samples("ip")
    assert (first, second, len(nothing)) == (11, 12, 0)
    np.testing.assert_array_equal([time, values], rows.filter(shot=11)["time", "ip"].to_numpy().T)
