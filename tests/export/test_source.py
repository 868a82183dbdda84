"""rtpredict.c as a site gets it: to read, and to build with a compiler of its own."""

import ctypes
import re
import subprocess
from math import inf, nan

import numpy as np
import pytest

from rtpredict.engine.records import VERDICT
from rtpredict.export import frame_signals
from rtpredict.export.check import Check
from rtpredict.export.plasmas import find_plasmas
from rtpredict.export.streams import Streams
from rtpredict.spec.messages import INVALID, OK
from tests.export.rigs import COMPILERS, SANITISED, STRICT, installed, output_of, self_test


def needs(*commands):
    if not all(map(installed, commands)):
        pytest.skip(f"needs {' and '.join(commands)}")


def a_shot(papers):
    signals = frame_signals(papers.setup)
    return next(iter(Streams(signals, 0.01, find_plasmas(papers.setup, signals))))[1]


def test_it_reads_as_the_python_does(papers):
    source = (papers.folder / "rtpredict.c").read_text()
    assert "KERNEL bool kernel_step(const Program *program, State *state, double now" in source
    assert "#define LATCH_TIME 5.0 // s that an alarm" in source
    assert "    double period; // s\n" in source
    assert "// Take one step of the table." in source
    assert re.search(
        r"NEXT_PHASE\[\d+\]\[\d+\] = \{\n.*\n +\{UNARMED, .* // From WAITING\n", source
    )
    assert re.search(r"\{ // \d+: n_edge\n(.*\n)+? +1e\+17, +// low\n", source)
    assert max(map(len, source.splitlines())) <= 100


def test_it_holds_only_the_operators_and_formulas_that_the_set_up_uses(papers):
    functions = re.findall(
        r"^(?:KERNEL|static) \w+ (\w+)\(", (papers.folder / "rtpredict.c").read_text(), re.M
    )
    assert {"boundary_power_law", "perceptron_predict_time", "formulas_nu_star"} <= set(functions)
    assert not [name for name in functions if re.match("trees_|limit_", name)]


def test_the_libraries_name_the_source_for_a_debugger(papers):
    for library in "librtpredict.a", "librtpredict.so":
        assert "rtpredict.c" in output_of("readelf", "--debug-dump=line", papers.folder / library)


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -std=c99 -O2 -ffp-contract=off",
        "clang -std=c99 -O1",
        "g++ -xc++ -O0",
        f"clang -O0 {' '.join(SANITISED)}",
    ],
)
def test_another_compiler_gives_no_warning_and_the_same_bits(papers, compiler, tmp_path):
    needs(compiler)
    done = self_test(papers.folder, tmp_path, *compiler.split(), *STRICT)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"{papers.coverage.frames + papers.coverage.heartbeats + 1} events" in done.stdout


def test_aarch64_gives_the_same_verdicts(papers, tmp_path):
    """Its compiler would fuse a product and a sum by default, so the source must forbid that."""
    needs(compiler := "aarch64-linux-gnu-gcc", "qemu-aarch64")
    done = self_test(
        papers.folder, tmp_path, compiler, "-O2", "-static", *STRICT, emulator=["qemu-aarch64"]
    )
    assert "x86" not in done.stdout
    assert done.returncode in (0, 3), done.stdout  # It has a libm of its own.
    code = output_of(
        "aarch64-linux-gnu-objdump", "--disassemble=rtp_step_at", tmp_path / "selftest"
    )
    assert "fmul" in code and not re.search(r"\bfn?m(add|sub|l[as])\b", code)


@pytest.mark.parametrize("compiler", COMPILERS[:2])
@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_it_refuses_fast_math(papers, compiler, flag):
    needs(compiler)
    command = [*compiler.split(), flag, "-E", papers.folder / "rtpredict.c"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and "without -ffast-math" in done.stderr


def test_nonsense_in_a_frame_is_no_undefined_behaviour(papers, tmp_path):
    random, events = np.random.default_rng(0), np.tile(a_shot(papers), 40)
    frames = events["frame"]
    whole, real = [-(2**63), -1, 0, 2**63 - 1], [nan, inf, -inf, 1e308, -1e308, 5e-324, -0.0, 1e6]
    odd = {"shot": whole, "seq": whole, "time": real, "samples": real, "armed": [-128, -1, 0]}
    for name, values in (odd | {"last": [1, 255], "test": [1, 255]}).items():
        chosen = random.random(frames[name].shape) < 0.03
        frames[name][chosen] = random.choice(values, chosen.sum())
    frames["seq"][-160:] = random.choice(whole, 160)
    events["silent"] = random.random(len(events)) < 0.01
    events["seconds"][::7] = random.choice(real, len(events[::7]))
    for name in "rtpredict.c", "rtpredict.h", "selftest.c":
        (tmp_path / name).symlink_to(papers.folder / name)
    with (tmp_path / "selftest.dat").open("wb") as data:
        check = Check(papers.setup, frame_signals(papers.setup), data)
        check.record([("nonsense", events)])
        check.finish()
    done = self_test(tmp_path, tmp_path, "cc", *SANITISED)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


@pytest.mark.parametrize("seconds", [-0.01, nan, -inf])
def test_a_silence_of_no_real_length_is_invalid(papers, seconds):
    library = ctypes.CDLL(str(papers.folder / "librtpredict.so"))
    memory, verdict = np.zeros(library.rtp_size() + 64, np.uint8), np.zeros(1, VERDICT)
    state = ctypes.c_void_p(memory.ctypes.data + -memory.ctypes.data % 64)
    library.rtp_init(state)
    for frame in a_shot(papers)["frame"][:18]:
        library.rtp_step(state, frame.tobytes(), verdict.ctypes)
    assert verdict["state"] == OK
    library.rtp_silence(state, ctypes.c_double(seconds), verdict.ctypes)
    assert verdict["state"] == INVALID


def test_the_self_test_tells_each_way_of_failing(papers, tmp_path):
    program, data = tmp_path / "selftest", (papers.folder / "selftest.dat").read_bytes()
    output_of(
        "cc", papers.folder / "selftest.c", papers.folder / "librtpredict.a", "-lm", "-o", program
    )

    def outcome(content):
        (tmp_path / "selftest.dat").write_bytes(content)
        done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stdout

    time = np.float64(papers.setup.machine.mitigation_time)
    for status, said, content in [
        (0, "bit for bit", data),
        (1, "differs in mitigation_time", data.replace(time.tobytes(), (2 * time).tobytes(), 1)),
        (3, "not its rounding", data.replace(time.tobytes(), np.nextafter(time, 1).tobytes(), 1)),
        (2, "cut short", data[:-1]),
        (2, "not of one export", data[:32] + bytes(8) + data[40:]),
        (2, "is not the selftest.dat", b""),
    ]:
        found = outcome(content)
        assert (found[0], said in found[1]) == (status, True), found
