"""Over UDP, frames reach the monitor in blocks. It must make the same of them as of messages."""

import pandas as pd
import pytest
from polars.testing import assert_frame_equal

from rtpredict import FramePublisher, VerdictReceiver
from rtpredict.monitor.shots import Shots
from rtpredict.simulator import simulate
from rtpredict.spec.setup import load_setup
from rtpredict.wire import MonitorReceiver
from tests.monitor.rigs import messages, watched
from tests.support import QUIET, free_udp_endpoints, next_verdict, serve, udp_flags

pytestmark = pytest.mark.usefixtures("runtime")

MODELS = ["--machine=sim", "--model=sim-perceptron", "--request=collisionality"]
SIGNALS = [*QUIET, "spare"]


def troubled_frames():
    """Two density limits, with a further signal, lost frames, and two signals that fail in turn."""
    for shot in simulate("sim", 2, seed=4, kind="density-limit"):
        for each in shot.frames():
            seq, signals = each["seq"], {k: v for k, v in each["signals"].items() if k in QUIET}
            signals |= {"spare": seq / 7} if seq % 3 else {}
            signals |= {"li": 1e9} if 60 <= seq < 80 else {"q95": 1e9} if 80 <= seq < 100 else {}
            if seq % 50 != 7:
                yield each | {"signals": signals}


def test_blocks_give_the_recording_and_the_page_that_single_messages_give(tmp_path, stack):
    at, frames = free_udp_endpoints(), list(troubled_frames())
    stack.enter_context(serve(tmp_path, *MODELS, *udp_flags(at, SIGNALS)))
    publisher = stack.enter_context(FramePublisher(at["frames"]))
    receiver = stack.enter_context(VerdictReceiver(at["alarms"], every_verdict=True))
    monitor = stack.enter_context(MonitorReceiver(blocks=True))
    publisher.wait_for_service(30)
    stream = [next_verdict(monitor, bool) for _ in range(2)]
    for each in frames:
        publisher.send(each)
        next_verdict(receiver)
    while not stream[-1]["heartbeat"] or stream[-1]["counters"]["accepted"] < len(frames):
        stream.append(next_verdict(monitor, bool))
    stream[1:] = [message for message in stream if not message["heartbeat"]]
    assert len(stream) < len(frames) / 2

    setup = load_setup("sim", ["sim-perceptron"], request=["collisionality"])
    folders = tmp_path / "blocks", tmp_path / "single"
    watches = watched(stream, folders[0]), watched(messages(setup, frames, SIGNALS), folders[1])
    ours, theirs = (pd.concat(map(pd.read_csv, sorted(each.iterdir()))) for each in folders)
    assert {"idle", "ok", "invalid", "warning", "alarm"} == set(ours["state"])
    assert ours["latency"].between(0, 10, inclusive="neither").all()
    for table in (ours, theirs):
        table["latency"], table["alarm"] = 0, table["alarm"].str[12:]
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    assert watches[0].recorder.written == watches[0].test_frames == len(frames)
    for shots in zip(*(watch.shots for watch in watches), strict=True):
        records = [shot.record() for shot in shots]
        assert_frame_equal(*(record.track for record in records), check_exact=True)
        ours, theirs = (Shots(watches[0]).explained(each, following=False) for each in records)
        assert ours == theirs
