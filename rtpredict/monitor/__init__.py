"""The operator's page, the recorder and the metrics. `run.py` is the path of one message."""
