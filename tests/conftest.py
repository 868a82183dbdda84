import fcntl
import gc
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ip

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Idle threads of OpenMP and OpenBLAS would spin, and take the cores from other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Without bytecode, each of several hundred processes would compile the package's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
gc.set_threshold(100_000)  # As the command does.


_COMPILER = pytest.StashKey[subprocess.Popen]()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """In a parallel run, the kernels compile once, while the workers collect the tests."""
    command = [sys.executable, "-m", "tests.compiling"]
    config.stash[_COMPILER] = subprocess.Popen(command, cwd=config.rootpath)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node):
    if node.config.stash[_COMPILER].wait():
        pytest.exit("the kernels do not compile", pytest.ExitCode.TESTS_FAILED)


def pytest_collection_modifyitems(items):
    """The docs have the longest tests, which must not be left for the end of a parallel run."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture
def usual_port():
    """One test at a time may take the monitor's default port."""
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture(scope="session")
def measured():
    """The folder of measured shots, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the measured shots are not beside this checkout")
    return folder


@pytest.fixture
def runtime(monkeypatch):
    """A folder of this test's own for default endpoints, short enough for a socket's path."""
    folder = tempfile.mkdtemp(prefix="rtp")
    monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
    yield Path(folder)
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def stack(runtime):
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def hosts(stack):
    """The names of two network namespaces, joined by a link `cable`: 192.0.2.1 and 192.0.2.2."""
    names = [f"rtpredict-{os.getpid()}-{end}" for end in ("service", "receiver")]
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    try:
        for name in names:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
    except subprocess.CalledProcessError:
        pytest.skip("needs the right to make network namespaces")
    ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
    for number, name in enumerate(names, 1):
        ip(f"-n {name} address add 192.0.2.{number}/24 dev cable")
        ip(f"-n {name} link set cable up")
        ip(f"-n {name} link set lo up")
    return names
