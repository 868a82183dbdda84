import subprocess
from pathlib import Path
from typing import NamedTuple

from rtpredict.export.check import Coverage
from rtpredict.spec.setup import Setup

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]


class Export(NamedTuple):
    setup: Setup
    folder: Path
    coverage: Coverage


def output_of(*command, **options):
    return subprocess.check_output(list(map(str, command)), timeout=60, **options).decode()


def build(folder, source, program, library="librtpredict.a", compiler=("cc", "-std=c99", *STRICT)):
    """A program that uses the export in `folder`, and links nothing else but libm."""
    links = ["-x", "none", folder / library, f"-Wl,-rpath,{folder}", "-lm"]
    output_of(*compiler, "-O2", f"-I{folder}", source, *links, "-o", program)
    return program
