"""A site's client, on libca and on pvxs. It subscribes to the variables that it is given.

It prints each update as a line of JSON. Each line of its input names a field that it then tries to
write. It runs as a process of its own, since both libraries read the environment only once.
"""

import json
import os
import sys
import time

import epics
from p4p.client.thread import Context, RemoteError


def say(*words):
    os.write(1, f"{json.dumps([*words, time.monotonic()])}\n".encode())


def from_ca(pvname, value, severity, type, enum_strs, **_):
    if "enum" in type:
        value = enum_strs[value]
    elif "char" in type:
        value = bytes(value if hasattr(value, "__len__") else [value]).rstrip(b"\0").decode()
    say("ca", pvname, value, severity)


def from_pva(name):
    def take(update):
        if not isinstance(update, Exception):
            value = update["value"]
            value = value["choices"][value["index"]] if hasattr(value, "todict") else value
            say("pva", name, value, update["alarm.severity"])

    return take


def write_ca(field):
    channel = epics.ca.create_channel(field, connect=True)
    assert epics.ca.isConnected(channel)
    epics.ca.put(channel, 1, wait=True)


if __name__ == "__main__":
    names, context = sys.argv[1:], Context("pva", nt=False)
    kept = [context.monitor(name, from_pva(name)) for name in names]
    kept += [epics.PV(name, callback=from_ca, form="ctrl", auto_monitor=True) for name in names]
    for field in map(str.strip, sys.stdin):
        for protocol, write in ("ca", write_ca), ("pva", lambda name: context.put(name, 1)):
            try:
                write(field)
                say(protocol, f"write {field}", "done", 0)
            except (epics.ca.CASeverityException, RemoteError) as error:
                say(protocol, f"write {field}", str(error), 0)
