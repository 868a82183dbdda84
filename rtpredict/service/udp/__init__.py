"""The service on UDP. `compiled.py` is the path of one frame."""
