"""Fills in the C files of the folder `c` for one set-up."""

import re
import textwrap
import zlib
from collections.abc import Sequence
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from string import Template
from typing import Any

from rtpredict.engine import Engine, kernel
from rtpredict.engine.assemble import assemble
from rtpredict.engine.detectors.graph import OPERATORS
from rtpredict.engine.records import VERDICT
from rtpredict.engine.signals.features import FORMULAS
from rtpredict.engine.state import new_state
from rtpredict.export.plasmas import Plasmas
from rtpredict.export.streams import STAGES, stage_frames
from rtpredict.export.translator import Translator
from rtpredict.spec.setup import Detector, Setup
from rtpredict.wire.udp.layout import c_declarations, c_string

MARK = "Written by rtpredict export"
DATA_MARK = f"{MARK}, v1\n"  # It opens the self-test's data, with the version of that format.
ALIGNMENT = 64  # Bytes: a cache line.
_FOLDER = Path(__file__).parent / "c"


def _filled(name: str, **values: object) -> str:
    return Template((_FOLDER / f"{name}.in").read_text()).substitute(values)


def _mark_for(text: bytes) -> bytes:
    return f"/* {MARK}. Checksum of the rest: {zlib.crc32(text):08x} */\n".encode()


def marked(text: str) -> bytes:
    return _mark_for(text.encode()) + text.encode()


def is_unedited(path: Path) -> bool:
    """An example that someone has changed is their work, and no longer carries a true mark."""
    with path.open("rb") as file:
        return file.readline() == _mark_for(file.read())


def _comment(paragraphs: Sequence[str]) -> str:
    """Lines inside a C comment. No text can end that comment, or make a compiler warn."""
    lines = []
    for paragraph in paragraphs:
        printable = "".join(each if each.isprintable() else " " for each in paragraph)
        safe = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable)
        lines += textwrap.wrap(safe, 97, subsequent_indent="    ", break_long_words=False)
    return "\n".join(f" * {line}" for line in lines)


def description(engine: Engine) -> str:
    machine = engine.setup.machine
    name = f"{machine.name} (simulated)" if machine.simulated else machine.name
    return f"rtpredict {version('rtpredict')} for {name}, setup_id {engine.setup.id}"


def _in_words(detector: Detector) -> str:
    role = {"alarm": "raises the alarm", "request": "requests", "advise": "advises"}[detector.role]
    return (
        f"{detector.name} {role}: {detector.model.in_words(detector.threshold)}. "
        f"Source: {detector.model.origin.source}"
    )


def _signal_in_words(setup: Setup, name: str) -> str:
    known = setup.machine.signal(name)
    return f"{name}: {known.meaning}" + (f" [{known.unit}]" if known.unit not in ("", "1") else "")


def header(engine: Engine, signals: Sequence[str]) -> str:
    setup = engine.setup
    about = [description(engine), *map(_in_words, setup.detectors), *setup.cautions()]
    samples = [_signal_in_words(setup, name) for name in signals]
    return _filled(
        "rtpredict.h",
        about=f"{_comment(about)}\n *\n * The samples of a frame:\n{_comment(samples)}",
        setup_id=engine.setup.id,
        period=repr(setup.machine.period),
        state_bytes=sum(
            -(-max(a.nbytes, a.itemsize) // ALIGNMENT) * ALIGNMENT for a in engine.state
        ),
        declarations=c_declarations(signals, setup),
    )


def _formulas_of(name: str, setup: Setup) -> str:
    """Of a derived input. Two models may each have their own."""
    texts = (each.model.profile(setup.machine).derived.get(name) for each in setup.detectors)
    return "".join(f", in {' '.join(text.split())}" for text in dict.fromkeys(texts) if text)


def library(engine: Engine, signals: Sequence[str]) -> str:
    """It has only the operators and the formulas that the set-up uses."""
    assembly = assemble(engine.setup, carried=signals)
    used = assembly.program.features["users"] != 0  # The others are only for the monitor.
    program = assembly.program._replace(features=assembly.program.features[used])
    state = new_state(program)
    operators = [OPERATORS[code] for code in program.operators["code"]]
    formulas = [FORMULAS[index].formula for index in program.features["formula"]]
    every: tuple[Any, ...] = *OPERATORS, *(each.formula for each in FORMULAS)
    unused = [each for each in every if each not in operators + formulas]
    labels = {
        "channels": assembly.channel_names,
        "checks": assembly.check_names,
        "features": [
            f"{name}, by {formula.__name__}{_formulas_of(name, engine.setup)}"
            for name, formula in zip(compress(assembly.feature_names, used), formulas, strict=True)
        ],
        "detectors": [detector.name for detector in engine.setup.detectors],
        "operators": [operator.__name__ for operator in operators],
    }
    unit = Translator({VERDICT: "rtp_verdict"}, unused)
    unit.data("PROGRAM", program, labels)
    unit.data("FIRST_STATE", state, labels)
    step = unit.call(kernel.step, {"&PROGRAM": program, "state": state, "now": 0.0, "0.0": 0.0})
    silence = unit.call(kernel.silence, {"state": state, "seconds": 0.0, "false": False})
    return _filled(
        "rtpredict.c",
        description=_comment([description(engine)]).removeprefix(" * "),
        description_string=c_string(description(engine)),
        kernels=unit.text(f"FIRST_STATE {step} {silence}"),
        mark=MARK,
        operators=len(operators),
        step=step,
        silence=silence,
    )


def example(setup: Setup, signals: Sequence[str], plasmas: Plasmas) -> str:
    stage = stage_frames(setup.machine.period, setup.window)
    ends = zip(signals, plasmas.calm, plasmas.dangerous[0], strict=True)
    return _filled(
        "example.c",
        frames=STAGES * stage,
        ramp_start=stage,
        ramp_end=2 * stage,
        ends="\n".join(f"    {{{calm:.4g}, {end:.4g}}}, /* {name} */" for name, calm, end in ends),
    )


def self_test() -> str:
    reals = {name: VERDICT[name].base.kind == "f" for name in VERDICT.names or ()}
    fields = "\n".join(f"    FIELD({name}, {real:d})," for name, real in reals.items())
    return _filled("selftest.c", mark=c_string(DATA_MARK), fields=fields)
