"""The events that check a library: made-up shots with alarms, faults, strays and silence."""

from collections.abc import Iterator, Sequence
from itertools import count
from math import ceil, inf, nan
from typing import Any

import numpy as np

from rtpredict.engine.records import Records, layout_id
from rtpredict.export.plasmas import Plasmas
from rtpredict.spec.messages import HEARTBEAT_INTERVAL, LATCH_TIME, STALE_TIME, UNSAID
from rtpredict.spec.shot import Floats, Shot
from rtpredict.wire.udp.layout import frame_dtype

Stream = tuple[str, Records]  # What the events show, and the events.

STAGE_TIME = 0.2  # s, which is longer than a signal is usually held.
MIN_STAGE = 20  # Frames.
SHORT_STAGE = 50  # Frames. At a short period, only the shots that need time have longer stages.
STAGES = 4  # A shot is calm, moves towards danger, and stays there for two stages.
ARMING_SIGNALS = ["ip", "ip_reference", "wmhd"]
NOISE = 1e-3  # As a part of each value.


def event_dtype(signals: Sequence[str]) -> np.dtype[Any]:
    """As in c/selftest.c.in. `seconds` is the length of a silence, or a frame's arrival, or NaN."""
    return np.dtype([("silent", "i8"), ("seconds", "f8"), ("frame", frame_dtype(signals))])


def stage_frames(period: float, window: int) -> int:
    """`window` is the most frames that any model needs for a score."""
    return max(MIN_STAGE, ceil(STAGE_TIME / period), window)


def events_of(shot: Shot, signals: Sequence[str]) -> Records:
    events = np.zeros(len(shot.time), event_dtype(signals))
    frames = events["frame"]
    events["seconds"], frames["layout"], frames["shot"] = nan, layout_id(signals), shot.number
    frames["seq"], frames["time"], frames["armed"] = range(len(frames)), shot.time, shot.armed
    frames["last"][-1:] = True
    for index, name in enumerate(signals):
        frames["samples"][:, index] = shot.signals.get(name, nan)
    return events


class Streams:
    """They are meant to be played in turn, so that a shot also follows the end of another."""

    def __init__(
        self, signals: Sequence[str], period: float, plasmas: Plasmas, window: int = 1
    ) -> None:
        self._signals, self._period, self._plasmas = signals, period, plasmas
        self._long_stage = stage_frames(period, window)
        self._stage = min(self._long_stage, SHORT_STAGE)
        self._numbers = count(1)
        self._generator = np.random.default_rng(0)

    def __iter__(self) -> Iterator[Stream]:
        for dangerous in self._plasmas.dangerous:
            yield "a move towards danger", self._shot(dangerous, long=True)
        yield from self._arming()
        yield from self._faults()
        yield from self._order()
        yield from self._intruders()
        yield from self._clocks()
        yield from self._silences()

    def _shot(self, dangerous: Floats | None = None, *, long: bool = False) -> Records:
        calm, choices = self._plasmas
        stage = self._long_stage if long else self._stage
        number, steps = next(self._numbers), np.arange(STAGES * stage)
        dangerous = choices[number % len(choices)] if dangerous is None else dangerous
        samples = calm + np.clip(steps / stage - 1, 0, 1)[:, None] * (dangerous - calm)
        samples *= 1 + NOISE * self._generator.standard_normal(samples.shape)
        armed = (steps >= stage // 2).astype(np.int8)
        columns = dict(zip(self._signals, samples.T, strict=True))
        time = self._period * steps.astype(np.float64)
        return events_of(Shot(number, time, armed, columns), self._signals)

    def _arming(self) -> Iterator[Stream]:
        events = self._shot(long=True)
        events["frame"]["armed"] = UNSAID
        if "ip" in self._signals:
            current = events["frame"]["samples"][:, self._signals.index("ip")]
            current[:5] *= np.linspace(0, 1, 5)
            current[-5:] *= np.linspace(1, 0, 5)
        yield "arming by the profile's rule", events
        for start, fill in (0, nan), (self._long_stage, nan), (self._long_stage, 0.0):
            events = self._shot(long=True)
            events["frame"]["armed"] = UNSAID
            events["frame"]["samples"][start:, np.isin(self._signals, ARMING_SIGNALS)] = fill
            yield "arming by the profile's rule, without its signals", events
        events = self._shot(long=True)
        events["frame"]["last"] = False
        after = np.repeat(events[-1:], ceil(1.1 * LATCH_TIME / (10 * self._period)))
        after["frame"]["time"] += 10 * self._period * np.arange(1, len(after) + 1)
        after["frame"]["armed"] = False
        yield "an alarm that expires", np.concatenate([events, after])

    def _faults(self) -> Iterator[Stream]:
        def held(samples: Floats) -> Floats:
            return samples[np.arange(len(samples)) // 5 * 5]

        def slow(samples: Floats) -> Floats:
            return np.where(held(samples) == samples, samples, nan)

        faults = {
            "missing": lambda samples: nan,
            "frozen": lambda samples: samples[0],
            "zero": lambda samples: 0.0,
            "filled with -999": lambda samples: -999.0,
            "huge": lambda samples: 1e30,
            "infinite": lambda samples: inf,
            "negated": lambda samples: -samples,
            "in the wrong unit": lambda samples: samples / 1e3,
            "fading away": lambda samples: (samples.T * np.geomspace(1, 1e-4, len(samples))).T,
            "running away": lambda samples: (samples.T * np.geomspace(1, 1e4, len(samples))).T,
            "repeated": held,
            "slow": slow,
            "wild": lambda samples: samples * self._generator.lognormal(0, 0.5, samples.shape),
        }
        for name, fault in faults.items():
            some = self._generator.random(len(self._signals)) < 0.3
            for chosen, frames in (some, 1), (some, 2 * self._stage), (slice(None), None):
                events = self._shot(long=frames is None and name in ("missing", "frozen"))
                samples = events["frame"]["samples"][self._stage :][:frames]
                samples[:, chosen] = fault(samples[:, chosen])  # type: ignore[no-untyped-call]
                yield f"signals that are {name}", events

    def _order(self) -> Iterator[Stream]:
        frames = np.arange(STAGES * self._stage)
        for at in self._stage, 3 * self._stage:
            orders = {
                "doubled": np.insert(frames, at, at),
                "swapped": np.insert(np.delete(frames, at), at + 1, at),
                "lost": np.delete(frames, range(at, at + 15)),
                "sent again": np.insert(frames, at, range(at - 6, at - 2)),
                "sent after the last": np.append(frames, [frames[-1], at]),
            }
            for name, order in orders.items():
                yield f"frames that are {name}", self._shot()[order]
            for name, field, change, places in (
                ("stamped late", "time", 5 * self._period, slice(at, at + 1)),
                ("without a time", "time", nan, slice(at, at + 2)),
                ("of another layout", "layout", 1, slice(at, at + 2)),
                ("wrongly armed", "armed", 2, slice(at, at + 2)),
                ("of another shot", "shot", 1000, slice(at, at + 1)),
                ("of two shots in turn", "shot", 1000, slice(at, None, 2)),
                ("of a shot that takes over", "shot", 1000, slice(at, None)),
            ):
                events = self._shot()
                events["frame"][field][places] += change
                yield f"frames that are {name}", events

    def _intruders(self) -> Iterator[Stream]:
        for at in self._stage, 3 * self._stage:
            earlier, events, replay = self._shot(), self._shot(), self._shot()
            yield "an earlier shot", earlier
            yield "copies of an earlier shot", np.insert(events, at, earlier[-6:])
            for same_number in False, True:
                events = self._shot()
                replay["frame"]["test"] = True
                if same_number:
                    replay["frame"]["shot"] = events["frame"]["shot"]
                yield "test frames beside real ones", np.insert(events, at, replay[-8:])
            yield "a real shot that displaces a test", np.concatenate([replay[:at], self._shot()])
        events, again = self._shot(), self._shot()
        again["frame"]["shot"] = events["frame"]["shot"]
        yield "a shot's number that is used again", np.concatenate([events, again[1:]])
        yield "a shot that is sent again", again
        events = self._shot()
        events["frame"]["last"][-10] = True
        yield "frames that count on after the last", events

    def _clocks(self) -> Iterator[Stream]:
        for pace in 1e-3, 0.1, 3.0, 7.0, 1e3:
            events = self._shot()
            events["frame"]["time"] *= pace
            yield f"frames that are {pace:g} periods apart", events
        for pace, test in (1, False), (20, False), (20, True):
            events = self._shot(long=pace > 1 and not test)
            start = 100.0 * events["frame"]["shot"]
            events["seconds"] = start + pace * events["frame"]["time"]
            events["frame"]["test"] = test
            yield f"a wall clock that is {pace} times as fast", events

    def _silences(self) -> Iterator[Stream]:
        lengths = [self._period, HEARTBEAT_INTERVAL, STALE_TIME, 1.0, LATCH_TIME, 2 * LATCH_TIME]
        for at in 2, self._stage, 3 * self._stage, STAGES * self._stage:
            for ending in 2, 4, len(lengths):
                events = self._shot()
                silence = np.zeros(ending, events.dtype)
                silence["silent"], silence["seconds"] = True, lengths[:ending]
                yield "silence", np.concatenate([events[:at], silence, events[at:]])
        events = self._shot()[: self._stage + 2]
        events["silent"][-2:], events["seconds"][-2:] = True, (-1.0, nan)
        yield "silence of no real length", events
        for name, field, change in (
            ("of another layout", "layout", 1),
            ("far too late", "time", 1e3),
        ):
            events = self._shot()
            counts = np.arange(1, 1 + 3 * self._stage, dtype="u4")
            events["frame"][field][self._stage :] += change * counts
            events["silent"][self._stage + 2 :: 3] = True
            events["seconds"][events["silent"] == 1] = STALE_TIME
            yield f"silence, between frames that are {name}", events
