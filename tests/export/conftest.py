import shutil

import pytest

from rtpredict.export import toolchain, write_library
from rtpredict.spec.setup import load_setup
from tests.export.rigs import Export


@pytest.fixture(scope="session", autouse=True)
def _needs_a_compiler():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")


@pytest.fixture
def unoptimised(monkeypatch):
    """For tests that are not about the machine code: optimising takes a second each time."""
    monkeypatch.setattr(toolchain, "_LIBRARY_FLAGS", (*toolchain._LIBRARY_FLAGS, "-O0"))


@pytest.fixture(scope="session")
def papers(tmp_path_factory):
    """Both papers' detectors, exported once."""
    setup = load_setup("sim", ["collisionality", "sim-perceptron"])
    folder = tmp_path_factory.mktemp("export")
    return Export(setup, folder, write_library(setup, folder))
