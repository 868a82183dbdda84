"""A whole MARTe2 application round the GAMs of deploy/marte2, as a configuration file."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from rtpredict.engine.records import NAME_BYTES
from rtpredict.spec.errors import InputError
from rtpredict.wire.udp.layout import Field, check_signals, frame_fields, verdict_fields

# A key that starts with // is a comment.
Node = dict[str, Any]
Address = tuple[str, int]

_CONTROLS = {"Shot": "int64", "Armed": "int8", "Last": "uint8", "Test": "uint8"}
_SENT = {"SentShot": "int64", "SentSeq": "int64"}


def _lines(node: Node, indent: str = "") -> Iterator[str]:
    for key, value in node.items():
        if key.startswith("//"):
            yield indent + key
        elif not isinstance(value, dict):
            yield f"{indent}{key} = {value}"
        elif key.startswith(("+", "$")) or any(isinstance(each, dict) for each in value.values()):
            yield from (f"{indent}{key} = {{", *_lines(value, indent + "    "), indent + "}")
        else:
            yield f"{indent}{key} = {{ {' '.join(_lines(value))} }}"


def _container(**members: Node) -> Node:
    return {"Class": "ReferenceContainer"} | {f"+{name}": each for name, each in members.items()}


def _in_memory(types: dict[str, str]) -> Node:
    return {name: {"DataSource": "DDB", "Type": kind} for name, kind in types.items()}


def _declared(fields: Sequence[Field], **more: str) -> Node:
    def shape(elements: int | None) -> Node:
        return {"NumberOfDimensions": 1, "NumberOfElements": elements} if elements else {}

    return {each.name: more | {"Type": each.type} | shape(each.elements) for each in fields}


def _inputs(signals: Sequence[str]) -> dict[str, str]:
    check_signals(signals)
    flags = {f"New_{name}": "uint8" for name in signals}
    if taken := [name for name in signals if name in {"Time", *_CONTROLS, *flags}]:
        raise InputError(f"signals: the GAMs have an input {taken[0]} of their own; rename yours")
    return _CONTROLS | dict.fromkeys(signals, "float64") | flags


def _outputs(requests: Sequence[str]) -> dict[str, str]:
    """deploy/marte2/cycle.c finds a request in the verdict by this spelling of its name."""
    names = [re.sub(rb"\W", b"_", name.encode()[:NAME_BYTES]).decode() for name in requests]
    if len(set(names)) < len(names):
        raise InputError(
            f"request: MARTe2 cannot tell {', '.join(requests)} apart; let their first "
            f"{NAME_BYTES} letters and digits differ"
        )
    outputs = "Fire", "Protected", "State", *(f"Request_{name}" for name in names)
    return dict.fromkeys(outputs, "uint8")


def _application(inputs: dict[str, str], period: float, gams: Node, sources: Node) -> str:
    timer = {"Counter": {"Type": "uint32"}, "Time": {"Type": "uint32"}}
    tick = {"DataSource": "Timer", "Type": "uint32", "Frequency": f"{1 / period:.9g}"}
    stand_ins = {
        name: signal | {"Default": -1 if name == "Armed" else 0}
        for name, signal in _in_memory(inputs).items()
    }
    functions = _container(
        Clock={
            "Class": "IOGAM",
            "InputSignals": {"Time": tick},
            "OutputSignals": _in_memory({"Time": "uint32"}),
        },
        Diagnostics={
            "// Put your own GAMs in its place. It has no new sample, so Protected stays 0.": None,
            "Class": "ConstantGAM",
            "OutputSignals": stand_ins,
        },
        **gams,
    )
    data = _container(
        DDB={"Class": "GAMDataSource", "AllowNoProducers": 0},
        Timer={"Class": "LinuxTimer", "ExecutionMode": "RealTimeThread", "Signals": timer},
        Timings={"Class": "TimingDataSource"},
        **sources,
    )
    thread = {"Class": "RealTimeThread", "Functions": f"{{ Clock Diagnostics {' '.join(gams)} }}"}
    application = {
        "Class": "RealTimeApplication",
        "+Functions": functions,
        "+Data": data | {"DefaultDataSource": "DDB"},
        "+States": _container(Run={"Class": "RealTimeState", "+Threads": _container(Cycle=thread)}),
        "+Scheduler": {"Class": "GAMScheduler", "TimingDataSource": "Timings"},
    }
    top = {"// From `rtpredict layout`: MARTeApp.ex -l RealTimeLoader -f FILE -s Run": None}
    return "\n".join(_lines(top | {"$Rtpredict": application})) + "\n"


def with_library(signals: Sequence[str], requests: Sequence[str], period: float) -> str:
    inputs = _inputs(signals)
    alarm = {
        "Class": "RtpredictLibrary::RtpredictGAM",
        "Period": period,
        "InputSignals": _in_memory({"Time": "uint32"} | inputs),
        "OutputSignals": _in_memory(_outputs(requests)),
    }
    return _application(inputs, period, {"Alarm": alarm}, {})


def over_udp(
    signals: Sequence[str], requests: Sequence[str], period: float, frames: Address, port: int
) -> str:
    """`frames` is where the service receives, and `port` is where it sends to."""
    inputs, frame, verdict = _inputs(signals), frame_fields(signals), verdict_fields()
    gams = {
        "Frame": {
            "Class": "RtpredictUDP::RtpredictFrameGAM",
            "InputSignals": _in_memory({"Time": "uint32"} | inputs),
            "OutputSignals": _in_memory(_SENT) | _declared(frame, DataSource="Frames"),
        },
        "Alarm": {
            "// Run it late in the cycle, so that the verdict of this frame may have come.": None,
            "Class": "RtpredictUDP::RtpredictVerdictGAM",
            "Period": period,
            "InputSignals": _in_memory(_SENT) | _declared(verdict, DataSource="Verdicts"),
            "OutputSignals": _in_memory(_outputs(requests)),
        },
    }
    sources = {
        "Frames": {
            "Class": "UDP::UDPSender",
            "ExecutionMode": "RealTimeThread",
            "Address": f'"{frames[0]}"',
            "Port": frames[1],
            "Signals": _declared(frame),
        },
        "Verdicts": {
            "// RealTimeThread would read one datagram a cycle, and fall behind for good.": None,
            "Class": "UDP::UDPReceiver",
            "ExecutionMode": "IndependentThread",
            "Port": port,
            "Signals": _declared(verdict),
        },
    }
    return _application(inputs, period, gams, sources)
