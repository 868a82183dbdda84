"""The service as EPICS variables."""
