"""A dense layer in float32, as networks are trained.

Its time goes in fetching weights. So they are half the size of the perceptron's, and those of an
input that is zero, as half of a ReLU's are, are never fetched.
"""

import numpy as np

from rtpredict.engine.jit import kernel
from rtpredict.engine.program import Integers, Singles
from rtpredict.spec.shot import Floats

LANES = 8  # Each row of weights is padded to whole vectors of this many.
TOGETHER = 4  # Inputs that are added in one sweep over the sums.


def layer(
    inputs: Floats, outputs: Floats, weights: Singles, places: Integers, sums: Singles
) -> None:
    """The weights are a row of biases, and then a row for the input at each of the places.

    After the sums comes a list of the inputs that are not zero: each value, and where its row is.
    """
    width = (len(outputs) + LANES - 1) // LANES * LANES
    for unit in range(width):
        sums[unit] = weights[unit]
    end = width
    for index, place in enumerate(places):
        value = np.float32(inputs[np.uint32(place)])
        sums[np.uint64(end)], sums[np.uint64(end + 1)] = value, np.int32((index + 1) * width)
        end += 2 * (value != 0)
    for spare in range(2 * TOGETHER - 2):
        sums[np.uint32(end + spare)] = 0
    for start in range(width, end, 2 * TOGETHER):
        listed = sums[np.uint32(start) :]
        x0, x1, x2, x3 = listed[0], listed[2], listed[4], listed[6]
        r0, r1 = np.uint64(np.int32(listed[1])), np.uint64(np.int32(listed[3]))
        r2, r3 = np.uint64(np.int32(listed[5])), np.uint64(np.int32(listed[7]))
        for unit in range(np.uint64(width)):  # Numba tests a signed index for being negative.
            first = weights[r0 + unit] * x0 + weights[r1 + unit] * x1
            sums[unit] += first + (weights[r2 + unit] * x2 + weights[r3 + unit] * x3)
    for unit in range(len(outputs)):
        outputs[unit] = sums[unit]


kernel(layer, inlined=False)


def arrays(numbers: Singles) -> tuple[Singles, int]:
    """The weights of a dense step as `layer` takes them, and how many sums it needs."""
    padded = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % LANES)])
    return padded, padded.shape[1] + 2 * (len(numbers) + TOGETHER)
