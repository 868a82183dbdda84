"""Datagrams to and from the dictionaries that the ZeroMQ protocol has."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import msgpack
import numpy as np

from rtpredict.engine.frames.envelope import FrameWriter
from rtpredict.engine.records import FRAME, VERDICT, layout_id
from rtpredict.engine.verdicts.dictionaries import verdict_reader
from rtpredict.engine.verdicts.words import reason_in_words
from rtpredict.spec import messages
from rtpredict.spec.evidence import NO_EVIDENCE
from rtpredict.spec.messages import UNSAID, Frame, Verdict
from rtpredict.spec.setup import Outline, needed_signals
from rtpredict.wire.udp.layout import check_signals, frame_bytes

# A client may send QUESTION to either of the service's sockets. The answer is ANSWER, followed by
# a `Description` in msgpack. No site's own program needs to do that.
QUESTION, ANSWER = b"rtp?", b"rtp!"
ACKNOWLEDGEMENT = b"alive"


class Description(TypedDict):
    """What the verdict datagram has no room for."""

    signals: list[str]
    service: Outline


def pack_description(description: Description) -> bytes:
    return ANSWER + bytes(msgpack.packb(description))


def unpack_description(datagram: bytes) -> Description | None:
    """None if the datagram is anything else."""
    if datagram.startswith(ANSWER):
        try:
            found: Description = msgpack.unpackb(datagram[len(ANSWER) :])
            if found.keys() >= Description.__required_keys__:
                return found
        except (ValueError, TypeError, AttributeError):
            pass
    return None


def frame_packer(signals: Sequence[str]) -> Callable[[Frame], bytes]:
    """A function that makes a frame's datagram, or raises `MalformedFrame`."""
    check_signals(signals)
    record = np.zeros(1, FRAME)
    record["layout"] = layout_id(signals)
    write = FrameWriter(record, list(signals)).write
    datagram = record.view(np.uint8)[: frame_bytes(signals)].data

    def pack(frame: Frame) -> bytes:
        write(frame)
        return datagram.tobytes()

    return pack


def as_frame(fields: tuple[Any, ...], signals: Sequence[str]) -> Frame:
    """The frame in a record of `frame_dtype(signals)`, as its `item` method gives it."""
    _, armed, last, test, _, shot, seq, time, samples = fields
    sent = {name: x for name, x in zip(signals, samples.tolist(), strict=True) if x == x}
    frame: Frame = {"shot": shot, "seq": seq, "time": time, "signals": sent}
    if armed != UNSAID:
        frame["armed"] = bool(armed)
    if last:
        frame["last"] = True
    if test:
        frame["test"] = True
    return frame


class DatagramReader:
    """Reads verdict datagrams. With a `description`, it can also name signals in a reason."""

    def __init__(self) -> None:
        self._record = np.zeros(1, VERDICT)
        self._bytes = self._record.view(np.uint8).data
        self._header = self._record[["instance", "setup_id", "layout", "message"]]
        self._description: Description | None = None
        self._reader_for: object = None
        self.is_described = False  # Whether the description is that of the last datagram.
        self.message = 0  # The number of the last datagram within its instance.

    def describe(self, description: Description) -> None:
        self._description, self._reader_for = description, None

    def read(self, datagram: bytes) -> Verdict:
        """Raises `ValueError` or `LookupError` for a datagram that is no verdict."""
        self._bytes[:] = datagram
        instance, setup_id, layout, self.message = self._header.item()
        if self._reader_for != (instance, setup_id):
            self._make_reader(f"{setup_id:016x}", layout)
            self._reader_for = instance, setup_id
        verdict = self._read(f"{instance:012x}")
        if verdict["heartbeat"] and self._description and self.is_described:
            verdict["service"] = self._description["service"]
        return verdict

    def _make_reader(self, setup_id: str, layout: int) -> None:
        known, names, warnings, needed = self._description, [], [], {}
        described = known and (known["service"]["setup_id"], layout_id(known["signals"]))
        self.is_described = described == (setup_id, layout)
        if known and self.is_described:
            outline = known["service"]
            names = list(outline["detectors"])
            warnings = [each.get("warning", NO_EVIDENCE) for each in outline["detectors"].values()]
            used = needed_signals(outline)
            needed = {name: place for place, name in enumerate(known["signals"]) if name in used}
        if (record := self._record[0]).detectors > messages.MAX_DETECTORS:
            raise ValueError("too many detectors")
        self._read = verdict_reader(
            self._record, lambda _: reason_in_words(record, signals=needed), names, warnings
        )
