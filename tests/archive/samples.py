"""Small archives with known contents."""

import re

import numpy as np
import polars as pl
import pytest

from rtpredict.archive import open_archive
from rtpredict.spec.errors import InputError


def table(shots=(11, 12), rows=30, step=0.01):
    """Invented shots in SI units, with no two samples alike. The first disrupts at 0.31 s."""
    index = np.tile(np.arange(1, rows + 1), len(shots))
    shot = np.repeat(shots, rows)
    drift = 1 + index / 100 + np.repeat(np.arange(len(shots)), rows) / 1000
    time = np.round(index * step, 9)
    return pl.DataFrame(
        {
            "shot": shot,
            "time": time,
            "ip": np.round(8e5 * drift, 1) + 0.5,
            "n_e": 7e19 * drift,
            "a_minor": 0.5 * drift,
            "time_until_disrupt": np.where(shot == shots[0], np.round(0.31 - time, 9), np.nan),
        },
        nan_to_null=True,
    )


def saved(folder, content, name="shots.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    elif isinstance(content, bytes):
        path.write_bytes(content)
    elif name.endswith(".parquet"):
        pl.DataFrame(content).write_parquet(path)
    else:
        pl.DataFrame(content).write_csv(path)
    return path


def read(paths, machine=None, **options):
    return list(open_archive(paths, machine, **options).shots())


def advice(message):
    """The lines of the column map that a message suggests."""
    return re.findall(r"columns='([^']*)'", str(message))


def refusal(paths, match, machine=None, **options):
    with pytest.raises(InputError, match=match) as caught:
        read(paths, machine, **options)
    return str(caught.value)


def assert_same(shots, expected, rtol=1e-12):
    assert [shot.number for shot in shots] == [shot.number for shot in expected]
    for shot, other in zip(shots, expected, strict=True):
        np.testing.assert_array_equal(shot.time, other.time)
        np.testing.assert_array_equal(shot.armed, other.armed)
        assert shot.signals.keys() == other.signals.keys()
        for name, values in shot.signals.items():
            np.testing.assert_allclose(values, other.signals[name], rtol=rtol, err_msg=name)
        assert (shot.label is None) == (other.label is None)
        if shot.label:
            times = [np.float64(each.label.disruption_time or np.nan) for each in (shot, other)]
            np.testing.assert_allclose(*times, rtol=max(rtol, 1e-9))
            assert shot.label.cause == other.label.cause
