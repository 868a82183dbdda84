"""The closed loop, on a simulated plasma and through a real service."""

import pytest

from rtpredict import FramePublisher, VerdictReceiver
from rtpredict.playback import density_control
from rtpredict.simulator import ControlledShot, simulate
from tests.support import serve


def test_the_controller_saves_a_simulated_shot_that_otherwise_disrupts(runtime, capsys):
    with serve(runtime, "--machine", "sim", "--model", "collisionality"):
        density_control.main()
        without, controlled = capsys.readouterr().out.splitlines()
        assert without.startswith("Simulated shot") and "disruption at" in without
        assert controlled.endswith("no alarm, no disruption.")

        with FramePublisher() as publisher, VerdictReceiver() as receiver:
            publisher.wait_for_service()
            assert receiver.receive(10)
            for seed in (1, 2):
                free, held = (
                    density_control.play(
                        ControlledShot("sim", seed, number=10 * seed + control),
                        publisher,
                        receiver,
                        control=control,
                    )
                    for control in (False, True)
                )
                label = next(simulate("sim", 1, seed, kind="density-limit")).label
                assert free.alarm_time < free.disruption_time == label.disruption_time
                assert (held.alarm_time, held.disruption_time) == (None, None)
                # It runs near the limit, and is not merely starved of gas.
                assert held.highest_score == pytest.approx(0.8, abs=0.12)
