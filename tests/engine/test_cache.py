"""A cache that a power cut has damaged is compiled again."""

import os
import shutil
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from rtpredict.engine import sustained_scores
print(sustained_scores(np.arange(3) / 100, np.ones(3, bool), np.array([2.0, 3.0, 0.5]), 0.01))
"""
SCORES = "[nan 2.  0.5]\n"

DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed within": lambda data: data[:300] + bytes(2000) + data[2300:],
}


def run(cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)


@pytest.fixture(scope="module")
def sound_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    assert run(folder) == SCORES
    return folder


@pytest.mark.parametrize(
    ("damage", "ending"), [("empty", "nbi"), ("cut", "nbc"), ("zeroed within", "nbc")]
)
def test_a_damaged_file_is_compiled_again(sound_cache, tmp_path, damage, ending):
    shutil.copytree(sound_cache, tmp_path, dirs_exist_ok=True)
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    assert run(tmp_path) == SCORES
    assert path.read_bytes() != damaged
