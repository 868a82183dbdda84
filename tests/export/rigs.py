import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from rtpredict.export.check import Coverage
from rtpredict.spec.setup import Setup

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
COMPILERS = [
    "gcc -std=c99",
    "clang -std=c99",
    "g++ -xc++ -std=c++98 -Wno-long-long",
    "clang++ -xc++",
]
SANITISED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


class Export(NamedTuple):
    setup: Setup
    folder: Path
    coverage: Coverage


def output_of(*command, **options):
    return subprocess.check_output(list(map(str, command)), timeout=60, **options).decode()


def installed(command):
    return shutil.which(command.split()[0])


def self_test(folder, scratch, *compiler, emulator=()):
    """Build the library from its source, as a site would, and run the self-test on it."""
    sources = folder / "selftest.c", folder / "rtpredict.c"
    output_of(*compiler, *sources, "-lm", "-o", scratch / "selftest")
    command = [*emulator, scratch / "selftest", folder / "selftest.dat"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def build(folder, source, program, library="librtpredict.a", compiler=("cc", "-std=c99", *STRICT)):
    """A program that uses the export in `folder`, and links nothing else but libm."""
    links = ["-x", "none", folder / library, f"-Wl,-rpath,{folder}", "-lm"]
    output_of(*compiler, "-O2", f"-I{folder}", source, *links, "-o", program)
    return program
