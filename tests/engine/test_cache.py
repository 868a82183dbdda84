"""A cache that a power cut has damaged is compiled again."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
from rtpredict.engine import sustained_scores
print(sustained_scores(np.arange(3) / 100, np.ones(3, bool), np.array([2.0, 3.0, 0.5]), 0.01))
"""

DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeroed within": lambda data: data[:300] + bytes(2000) + data[2300:],
}


@pytest.mark.parametrize(
    ("damage", "ending"), [("empty", "nbi"), ("cut", "nbc"), ("zeroed within", "nbc")]
)
def test_a_damaged_file_is_compiled_again(tmp_path, damage, ending):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)

    sound = run()
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    assert run() == sound == "[nan 2.  0.5]\n"
    assert path.read_bytes() != damaged
