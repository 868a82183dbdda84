"""Long made-up shots with no fault, whose signals are awkward to set limits for."""

import numpy as np
from scipy.signal import lfilter

from rtpredict.spec.shot import UNSAID, Label, Shot


def awkward_shot(number, seconds=20):
    random = np.random.default_rng(number)
    length = round(seconds * 100 * random.uniform(0.5, 1.5))
    share = np.arange(length) / length

    def wander(size, noise=0.3):
        slow = lfilter([0.14], [1, -0.99], random.normal(size=length))
        return size * (slow + noise * random.normal(size=length))

    def quantised(values, step):
        return np.round(values / step) * step

    ramps = np.interp(share, [0, 0.1, 0.8, 1], [0.001, 1, 1, 0.001])
    current = random.uniform(1.5e6, 3e6) * ramps * (1 + wander(0.001))
    fades = np.where(share < 0.85, 1.0, 0.0)
    signals = {
        "ip": quantised(current, 4e6 / 1024),
        "li": quantised(random.uniform(0.8, 1.1) + 0.3 * (1 - ramps) + wander(0.02, 0.05), 3 / 256),
        "n_e": np.repeat((3e19 * (0.1 + ramps) * (1 + wander(0.02)))[::5], 5)[:length],
        "locked_mode": np.maximum(np.abs(wander(1e-4)) - 1.5e-4, 0),  # It has a dead band.
        "clipped": np.clip(random.uniform(0.5, 1) + wander(0.1), 0, 1),
        "control_error": wander(random.uniform(300, 3000)),
        "position": 0.3 * (ramps - 0.3) * random.uniform(0.8, 1.2) + wander(0.002),
        "neutrons": 10 ** (random.uniform(12, 16) + wander(0.1)) * ramps**2,
        "soft_x_rays": random.uniform(1, 3) * (1 + wander(0.05)) * ramps * fades,
        "beam": 5e6 * (1 + wander(0.01)) * (share > 0.2) * (share < 0.7) * (random.random() < 0.6),
    }
    return Shot(number, np.arange(length) / 100, np.full(length, UNSAID, np.int8), signals, Label())
