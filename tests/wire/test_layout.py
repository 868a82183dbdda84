"""The declarations for C and MARTe2, against the offsets that the protocol promises."""

import re
import shutil
import subprocess
import zlib

import numpy as np
import pytest

from rtpredict import InputError
from rtpredict.engine.records import VERDICT
from rtpredict.wire.udp.layout import c_header, marte2_signals

SIGNALS = ["ip", "bt", "zero", "int"]  # A signal may be named as a field, or as a word of C.
SHARED = {"layout": 0, "shot": 8, "seq": 16, "time": 24}
FRAME_OFFSETS = SHARED | {"armed": 4, "last": 5, "test": 6}
VERDICT_OFFSETS = SHARED | {"state": 4, "heartbeat": 5, "armed": 6, "test": 7}


@pytest.mark.parametrize(
    "compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++"]], ids=["C", "C++"]
)
def test_a_compiler_puts_each_field_where_the_kernel_has_it(compiler):
    if not shutil.which(compiler[0]):
        pytest.skip("needs that compiler")
    kernel = {name: VERDICT.fields[name][1] for name in VERDICT.names}
    facts = [f"offsetof(rtp_frame, {k}) == {v}" for k, v in FRAME_OFFSETS.items()]
    facts += [f"offsetof(rtp_verdict, {k}) == {v}" for k, v in (kernel | VERDICT_OFFSETS).items()]
    facts += ["sizeof(rtp_frame) == 64", "RTP_SAMPLE_int == 3", "RTP_ALARM == 4"]
    facts.append(f"RTP_LAYOUT == {zlib.crc32(b'ip,bt,zero,int')}u")
    source = f"#include <stddef.h>\n{c_header(SIGNALS)}\nconst char *reasons[] = RTP_REASONS;\n"
    source += "".join(f"typedef char fact{n}[{fact} ? 1 : -1];\n" for n, fact in enumerate(facts))
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpadded", "-pedantic", "-Werror", "-"]
    done = subprocess.run([*compiler, *flags], input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def packed(block):
    rows = re.findall(r"(\w+) = \{ Type = (\w+)(?:.*NumberOfElements = (\d+))? \}", block)
    return np.dtype([(name, kind, (int(count),) if count else ()) for name, kind, count in rows])


def test_marte2s_signals_packed_one_after_another_are_the_datagrams():
    _, frame, verdict = map(packed, marte2_signals(SIGNALS).split("Signals = {"))
    assert {name: frame.fields[name][1] for name in FRAME_OFFSETS} == FRAME_OFFSETS
    assert (frame.names[-4:], frame.itemsize) == (("ip", "bt", "signal_zero", "int"), 64)
    assert (verdict.fields, verdict.itemsize) == (VERDICT.fields, VERDICT.itemsize)


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ([], "name from 1 to"),
        (["ip", "ip"], "ip is named twice"),
        (["nu_star"], "computed by the service"),
        (["ip */"], "signals: "),
    ],
)
def test_a_list_that_cannot_be_a_frame_is_refused(signals, message):
    with pytest.raises(InputError, match=message):
        c_header(signals)
