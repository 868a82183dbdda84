import shutil

import pytest

import rtpredict.export
from rtpredict.export import kernels, write_library
from rtpredict.spec.setup import load_setup
from tests.export.rigs import Export

_OBJECT_FILES = {}


@pytest.fixture(scope="session", autouse=True)
def _needs_a_compiler():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")


@pytest.fixture
def optimised_once(monkeypatch):
    """For tests that export the same program again and again: LLVM takes a second each time."""
    optimise = rtpredict.export.object_file

    def object_file(program, state, cpu):
        key = bytes(kernels.pack([*program, *state])[0]), cpu
        if key not in _OBJECT_FILES:
            _OBJECT_FILES[key] = optimise(program, state, cpu)
        return _OBJECT_FILES[key]

    monkeypatch.setattr(rtpredict.export, "object_file", object_file)


@pytest.fixture(scope="session")
def papers(tmp_path_factory):
    """Both papers' detectors, exported once."""
    setup = load_setup("sim", ["collisionality", "sim-perceptron"])
    folder = tmp_path_factory.mktemp("export")
    return Export(setup, folder, write_library(setup, folder))
