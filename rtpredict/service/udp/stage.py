"""One set-up with all the memory that the compiled loop needs to run it."""

import numpy as np

from rtpredict.engine.records import Records
from rtpredict.service.reloading import Loaded
from rtpredict.service.udp.memory import EVENT, PROGRESS, Bytes, Shared
from rtpredict.service.udp.ring import RingReader
from rtpredict.spec.settings import Settings
from rtpredict.spec.setup import Setup
from rtpredict.wire.udp.datagrams import frame_packer, pack_description
from rtpredict.wire.udp.layout import check_carried

RING_BYTES = 8 * 2**20  # With 15 signals that is about 47,000 frames, or 4.7 s at 10 kHz.


def _rows(rows: list[bytes]) -> Bytes:
    joined = np.frombuffer(bytearray(b"".join(rows)), np.uint8)
    return joined.reshape(len(rows), len(rows[0]) if rows else 0)


class Stage(Loaded):
    def __init__(self, settings: Settings, control: Records, setup: Setup) -> None:
        signals = settings.signals
        check_carried(setup, signals)
        super().__init__(setup, signals)
        self.description = pack_description({"signals": signals, "service": setup.outline()})
        warmup_frames = _rows(list(map(frame_packer(signals), self.warmup_frames)))
        frame_bytes = warmup_frames.shape[1]
        length = RING_BYTES // (frame_bytes + EVENT.itemsize)
        shared = Shared(
            control=control,
            progress=np.zeros(1, PROGRESS),
            events=np.empty(length, EVENT),
            frames=np.empty((length, frame_bytes), np.uint8),
            allowed=_rows([address.packed for address in settings.feed_addresses]),
            description=_rows([self.description])[0],
            warmup_frames=warmup_frames,
            hot=self.hot,
            source=np.zeros(control["foreign_source"].size, np.uint8),
            source_size=np.zeros(1, np.uint32),
            time=np.zeros(2, np.int64),
            polled=np.zeros(2, np.int32),
        )
        for ring in (shared.events, shared.frames):  # So that the loop meets no page fault.
            ring.view(np.uint8)[:] = 0
        self.arguments = shared, *self.engines
        self.reader = RingReader(shared, self.engine, signals)
