"""The real-time loop, and its process set-up. `loop.py` is the path of one frame."""
