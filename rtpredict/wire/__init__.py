"""Sockets, keys and the clients."""

from rtpredict.wire.codec import decode_frame
from rtpredict.wire.publisher import FramePublisher
from rtpredict.wire.receiver import MonitorReceiver, VerdictReceiver

__all__ = ["FramePublisher", "MonitorReceiver", "VerdictReceiver", "decode_frame"]
