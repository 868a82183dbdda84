"""The service on ZeroMQ. `loop.py` is the path of one frame."""
