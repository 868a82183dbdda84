"""The service's state as read-only EPICS variables. Only `ioc.py` needs the extra `epics`."""
