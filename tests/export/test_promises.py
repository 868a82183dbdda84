"""What docs/library.md promises of the built files."""

import platform
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from rtpredict.export import frame_signals, write_library
from rtpredict.export.check import ANSWER, Check
from rtpredict.export.plasmas import find_plasmas
from rtpredict.export.streams import Streams
from tests.export.rigs import STRICT, build, output_of

LIBRARIES = ["librtpredict.a", "librtpredict.so"]
# None of these allocates, keeps anything but `errno`, or calls the system.
PURE = {"exp", "expm1", "log", "log1p", "pow", "sqrt", "tanh", "erf", "memcpy", "memmove", "memset"}
PUBLIC = {"size", "init", "step", "step_at", "silence", "setup_id", "description"}


def test_the_libraries_need_only_pure_functions_of_libc_and_libm(papers):
    shared, static = papers.folder / "librtpredict.so", papers.folder / "librtpredict.a"
    needed = re.findall(r"NEEDED.*\[(\w+)\.", output_of("readelf", "-d", shared))
    assert set(needed) == {"libc", "libm"}
    symbols = re.findall(r" (\w) (\w+)", output_of("nm", "-D", shared))
    assert {"exp"} <= {name for kind, name in symbols if kind != "T"} <= PURE
    assert {name for kind, name in symbols if kind == "T"} == {f"rtp_{name}" for name in PUBLIC}
    linked = re.findall(r" \w (\w+)", output_of("nm", "--extern-only", static))
    assert {name for name in linked if not name.startswith(("rtp_", "_GLOBAL_OFFSET"))} <= PURE


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_has_no_writable_data_and_no_instruction_that_calls_the_system(papers, library):
    table = output_of("readelf", "--sections", "--wide", papers.folder / library)
    sections = re.findall(r"\] (\.\S+) +\w+ +\w+ \w+ (\w+) \w\w +([A-Z]*) ", table)
    assert ".text" in [name for name, *_ in sections]
    writable = {name for name, size, flags in sections if "W" in flags and int(size, 16)}
    assert writable <= {".dynamic", ".got"}  # The loader fills these, and then protects them.
    assert not re.search(r"\t(syscall|sysenter|int|svc)\b", instructions(papers.folder / library))


@pytest.mark.parametrize("library", LIBRARIES)
def test_it_gives_the_same_verdicts_without_system_calls_allocation_or_a_fixed_address(
    papers, library, tmp_path
):
    signals = frame_signals(papers.setup)
    streams = Streams(signals, 0.01, find_plasmas(papers.setup, signals))
    events = np.concatenate([events for _, events in streams])
    events.tofile(tmp_path / "events")
    source = Path(__file__).with_name("confined.c")
    confined = build(papers.folder, source, tmp_path / "confined", library, ["cc", "-fno-builtin"])

    def status(*arguments):
        with (tmp_path / "events").open() as given, (tmp_path / "answers").open("w+") as taken:
            command = [confined, *arguments]
            return subprocess.run(command, stdin=given, stdout=taken, cwd=tmp_path).returncode

    if (caught := status("make a system call")) == 77:
        pytest.skip("this kernel has no seccomp filters")
    assert (caught, status()) == (-signal.SIGSYS, 0)
    found = np.fromfile(tmp_path / "answers", ANSWER)
    with (tmp_path / "data").open("wb") as data:
        free = Check(papers.setup, signals, data).answers(events)
    np.testing.assert_array_equal(found["accepted"], free["accepted"])
    for name in ANSWER["verdict"].names:
        np.testing.assert_array_equal(found["verdict"][name], free["verdict"][name])
    assert set(free["verdict"]["state"]) == set(range(5))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_the_example_compiles_without_a_warning_and_alarms(papers, compiler, library, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("needs a C++ compiler")
    source, flags = papers.folder / "example.c", [*compiler.split(), *STRICT]
    said = output_of(build(papers.folder, source, tmp_path / "example", library, flags))
    assert re.search(r"s: ok\n.*s: warning\n.*s: ALARM from \S+\n$", said, re.DOTALL)


def instructions(library):
    return output_of("objdump", "--disassemble", "--no-show-raw-insn", library)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 instructions")
def test_the_code_is_for_a_plain_x86_64_unless_more_is_asked_for(papers, tmp_path):
    later = r"\t(v\w+|round[sp]d|blendv?pd|p(blend|insr[bdq]|extr[bdq]|cmpeqq|cmpgtq)\w*|popcnt|"
    later += r"lzcnt|sh[lr]x|andn|movddup) "
    assert not re.search(later, instructions(papers.folder / "librtpredict.so"))
    if " avx2 " in Path("/proc/cpuinfo").read_text():
        write_library(papers.setup, tmp_path, cpu="native")
        assert re.search(later, instructions(tmp_path / "librtpredict.so"))
