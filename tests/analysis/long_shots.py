"""Made-up shots of a large machine, which has none of the signals for density or power."""

import numpy as np
import polars as pl
from scipy.signal import lfilter


def _shot(number, random, seconds):
    time = np.arange(round(seconds * 100)) / 100
    disrupts = random.random() < 0.45
    end = random.uniform(0.3, 0.8) * seconds if disrupts else np.inf

    def wander(size):
        slow = lfilter([0.14], [1, -0.99], random.normal(size=len(time)))
        return size * (slow + 0.3 * random.normal(size=len(time)))

    def repeated(values):  # The equilibrium has a new sample every 30 ms.
        return np.repeat(values[::3], 3)[: len(time)]

    # A precursor lasts 0.2 to 2 s. Every shot also has a weaker event from which it recovers.
    growth = np.clip(1 - (end - time) / random.uniform(0.2, 2), 0, 1) * random.uniform(0.8, 1.2)
    scare = np.exp(-(((time - random.uniform(0.2, 0.8) * seconds) / 0.3) ** 2))
    danger = growth + random.uniform(0, 0.35) * scare
    mode, cooling = (danger, 0.2 * danger) if random.random() < 0.6 else (0.1 * danger, danger)
    ramps = np.interp(time / seconds, [0, 0.12, 0.85, 1], [0.01, 1, 1, 0.01])
    current = random.uniform(1.5e6, 3e6) * ramps * (1 + wander(0.001))
    table = {
        "shot": number,
        "time": time,
        "ip": current * np.exp(-np.maximum(time - end, 0) / 0.03),
        "q95": repeated(np.minimum(9e6 / current, 20) + wander(0.02)),
        "li": repeated(random.uniform(0.8, 1.1) + 0.3 * (1 - ramps) + 0.3 * cooling + wander(0.02)),
        "kappa": repeated(random.uniform(1.6, 1.8) + wander(0.01)),
        "saddle": np.abs(1e-4 + wander(2e-5) + 2e-3 * mode**2),
        "te_core": random.uniform(2e3, 5e3) * (0.2 + ramps) * (1 - 0.6 * cooling + wander(0.02)),
        "campaign": float(number // 50),
        "seconds_left": np.minimum(end, seconds) - time,
        "disruption_time": end if disrupts else np.nan,
    }
    return pl.DataFrame(table, nan_to_null=True).filter(pl.col("time") < end + 0.2).fill_nan(None)


def long_shots(count, seed=0, seconds=30, first=1):
    random = np.random.default_rng(seed)
    return pl.concat(_shot(first + index, random, seconds) for index in range(count))
