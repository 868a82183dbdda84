import shutil
import subprocess
import zlib

import pytest

from rtpredict.engine.records import VERDICT
from rtpredict.wire.structs import c_declarations, c_string, fields, frame_dtype

SIGNALS = ["ip", "double", "layout", "Ip"]  # A keyword, a field's name, and a name in two cases.
AWKWARD = 'a "b" */ ??/ \\ %s\nν*'


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_a_compiler_lays_the_structs_out_as_the_kernel_does(compiler, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("needs the compiler")
    structs = {"rtp_frame": frame_dtype(SIGNALS), "rtp_verdict": VERDICT}
    expected = {"RTP_LAYOUT": zlib.crc32(b"ip,double,layout,Ip"), "sizeof(rtp_frame)": 64}
    expected |= {"offsetof(rtp_frame, samples)": 32, "RTP_SIGNAL_Ip": 3, "RTP_STATE_ALARM": 4}
    for name, dtype in structs.items():
        expected |= {f"offsetof({name}, {each.name})": each.offset for each in fields(dtype)}
    prints = "".join(f'printf("%lu\\n", (unsigned long)({each}));' for each in expected)
    source = (
        f"#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\n{c_declarations(SIGNALS)}"
        f"int main(void) {{ const char *reasons[] = RTP_REASON_TEXTS; {prints} "
        f"fputs({c_string(AWKWARD)}, stdout); return reasons[0][0]; }}\n"
    )
    flags = ["-pedantic", "-Wall", "-Wextra", "-Wpadded", "-Werror", "-o", tmp_path / "show", "-"]
    subprocess.run([*compiler.split(), *flags], input=source.encode(), check=True)
    shown = subprocess.check_output(tmp_path / "show").decode()
    assert shown == "".join(f"{value}\n" for value in expected.values()) + AWKWARD
