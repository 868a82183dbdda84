"""An example of density feedback, on a simulated plasma.

Start `rtpredict serve --machine sim --model collisionality`, and then run this module. It plays one
simulated shot twice through the service's sockets: as programmed, and with the controller.
"""

import sys
from collections.abc import Mapping
from time import monotonic
from typing import NamedTuple

from rtpredict.playback.children import START_TIMEOUT
from rtpredict.simulator import ControlledShot
from rtpredict.spec.errors import RunError
from rtpredict.spec.messages import Frame, Verdict
from rtpredict.wire import FramePublisher, VerdictReceiver

MODEL = "collisionality"
LIMIT_SHARE = 0.8  # The controller keeps the edge density under this share of its limit.
TIMEOUT = 10.0  # s to wait for a verdict.


def density_to_aim_for(signals: Mapping[str, float | None], verdict: Verdict) -> float | None:
    """The highest line-averaged density to fuel towards, or None if this frame does not tell.

    This model's limit is on the edge density, and the gas valve is set by the line average.
    """
    limit = verdict["detectors"][MODEL].get("density_limit")
    average, edge = signals.get("n_e"), signals.get("n_edge")
    return LIMIT_SHARE * limit * average / edge if limit and average and edge else None


class Outcome(NamedTuple):
    highest_score: float  # While armed. The limit is at 1.
    alarm_time: float | None  # s
    disruption_time: float | None  # s


def _verdict_of(frame: Frame, receiver: VerdictReceiver) -> Verdict:
    deadline = monotonic() + TIMEOUT
    while monotonic() < deadline:
        verdict = receiver.receive()
        if verdict and (verdict["shot"], verdict["seq"]) == (frame["shot"], frame["seq"]):
            if MODEL not in verdict["detectors"]:
                raise RunError(f"the service does not run {MODEL}; give it --model {MODEL}")
            return verdict
    raise RunError(f"the service did not answer frame {frame['seq']}")


def play(
    shot: ControlledShot, publisher: FramePublisher, receiver: VerdictReceiver, *, control: bool
) -> Outcome:
    """The simulated plasma waits for each verdict, so a busy host does not change the result."""
    highest, alarm = 0.0, None
    for frame in shot.frames():
        publisher.send(frame)
        verdict = _verdict_of(frame, receiver)
        if control and (density := density_to_aim_for(frame["signals"], verdict)):
            shot.limit_fuelling(density)
        if verdict["armed"]:
            highest = max(highest, verdict["detectors"][MODEL]["score"] or 0.0)
        alarm = alarm or verdict["alarm"]
    if shot.label is None:
        raise RunError("the simulated plasma crossed a limit in one of its ramps")
    return Outcome(highest, alarm["time"] if alarm else None, shot.label.disruption_time)


def main() -> None:
    with FramePublisher() as publisher, VerdictReceiver() as receiver:
        publisher.wait_for_service(timeout=START_TIMEOUT)
        if receiver.receive(START_TIMEOUT) is None:  # A heartbeat shows that it is ready.
            raise RunError(f"no service sends verdicts to {receiver.endpoint}")
        for number, control in enumerate([False, True], start=1):
            score, alarm, end = play(
                ControlledShot("sim", number=number), publisher, receiver, control=control
            )
            print(
                f"Simulated shot, {'with' if control else 'without'} the controller: highest "
                f"score {score:.2f}, {f'alarm at {alarm:.2f} s' if alarm else 'no alarm'}, "
                f"{f'disruption at {end:.2f} s' if end else 'no disruption'}."
            )


if __name__ == "__main__":
    try:
        main()
    except RunError as error:
        sys.exit(f"error: {error}")
