"""What tests in several folders share."""

import subprocess
import sys
import time

RTPREDICT = [sys.executable, "-m", "rtpredict"]


def rtpredict(*arguments, status=0, **options):
    """Run the command as a user would, and check its exit status."""
    done = subprocess.run(
        [*RTPREDICT, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def wait_until(condition, what="the condition", timeout=60):
    """The first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result
