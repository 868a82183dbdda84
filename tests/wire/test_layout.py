"""The declarations for C, against the offsets that the protocol promises."""

import shutil
import subprocess
import zlib

import pytest

from rtpredict import InputError
from rtpredict.engine.records import VERDICT
from rtpredict.wire.udp.layout import c_header
from tests.support import rtpredict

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


def test_it_gives_the_order_of_the_detectors_with_advisers_last():
    models = "--advise", "greenwald", "--request", "collisionality-2025"
    models += "--model", "collisionality"
    signals = "ip,bt,a_minor,r_major,kappa,n_edge,t_edge,n_e"
    said = rtpredict("layout", "--machine", "diii-d", *models, "--signals", signals).stdout
    assert 'RTP_DETECTOR_NAMES {"collisionality", "collisionality-2025", "greenwald"}' in said
    assert 'RTP_DETECTOR_ROLES {"alarm", "request", "advise"}' in said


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
