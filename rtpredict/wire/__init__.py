"""The transports, and the Python clients that work over them."""

from rtpredict.wire.publisher import FramePublisher
from rtpredict.wire.receiver import MonitorReceiver, VerdictReceiver
from rtpredict.wire.zmq.codec import decode_frame

__all__ = ["FramePublisher", "MonitorReceiver", "VerdictReceiver", "decode_frame"]
