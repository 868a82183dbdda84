"""A quantity over its limit, at the least that it has been for the limit's duration."""

from math import ceil, copysign, inf

from rtpredict.engine.detectors.graph import Graph, large_operator
from rtpredict.engine.program import TIME_SLACK, Integers
from rtpredict.engine.records import Record
from rtpredict.spec.model import Limit
from rtpredict.spec.setup import Detector
from rtpredict.spec.shot import Floats

MAX_SCORE = 1e3  # Also the score of a quantity that has fallen through its limit to zero.


@large_operator
def lasting_ratio(
    inputs: Floats, queue: Floats, weights: Floats, towards_zero: Integers, result: Record
) -> None:
    """The weights are the limit, and the time in seconds over which the least ratio is taken.

    `queue` starts with the places of its first and last entries, and is a ring after that. An
    entry is a ratio and the time of the frame that followed it. Each is larger than the one before.
    """
    ratio = max(inputs[0] / weights[0], 0.0) + 0.0  # Adding zero turns −0 into 0.
    ratio = min(1 / ratio if towards_zero[0] else ratio, MAX_SCORE)
    first, last, final = int(queue[0]), int(queue[1]), len(queue) - 2
    if result.evaluations == 0:  # Nothing before the first frame was beyond the limit.
        first = last = 2
        queue[last] = 0.0
    queue[last + 1] = result.time
    while last != first and queue[last] >= ratio:
        last = last - 2 if last > 2 else final
    following = last + 2 if last < final else 2
    if queue[last] < ratio and following != first:
        last = following
        queue[last] = ratio
    queue[last] = min(queue[last], ratio)  # In a full queue the smaller ratio stands for both.
    queue[last + 1] = inf
    while queue[first + 1] <= result.time - weights[1]:
        first = first + 2 if first < final else 2
    queue[0], queue[1] = first, last
    result.score = queue[first]


def build(graph: Graph, detector: Detector) -> None:
    model, period = detector.model, graph.period
    assert isinstance(model, Limit)
    # The two-step rule takes the last period of the duration.
    window = max(model.duration - period, 0.0) - TIME_SLACK * period
    entries = 2 * ceil(model.duration / period) + 4  # With room for frames that come early.
    weights = [copysign(detector.threshold, model.level), window]
    graph.add(lasting_ratio, graph.inputs, 2 + 2 * entries, weights, [model.trips_towards_zero])
