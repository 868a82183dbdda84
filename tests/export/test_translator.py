"""The translator against Numba, on the places where C and Python differ."""

import ctypes
import inspect
import itertools
import pkgutil
import re
from importlib import import_module
from math import floor, inf, nan, sqrt
from typing import NamedTuple

import numpy as np
import pytest

import rtpredict.engine
from rtpredict.engine import jit, kernel
from rtpredict.engine.assemble import example
from rtpredict.engine.records import VERDICT
from rtpredict.engine.state import new_state
from rtpredict.export import sources
from rtpredict.export.translator import Translator, Unsupported
from rtpredict.wire.udp.layout import c_header
from tests.export.rigs import COMPILERS, STRICT, installed, output_of

PRIME, HALF, ODD = np.uint64(0x9E3779B97F4A7C15), np.float32(0.5), (1, 3, 5)
PRELUDE = sources._FOLDER.joinpath("rtpredict.c.in").read_text().split("$kernels")[0]
PRELUDE = PRELUDE.replace("$operators", "1")


class Numbers(NamedTuple):
    reals: np.ndarray
    whole: np.ndarray
    small: np.ndarray
    results: np.ndarray


@jit.kernel
def count(results: np.ndarray) -> int:
    results[0] += 1
    return int(results[0])


@jit.kernel
def swapped(first, second):
    return second, first


@jit.kernel
def differences(numbers):
    x, y, a, b = numbers.reals[0], numbers.reals[-1], numbers.whole[0], numbers.whole[1]
    u, v, new = numbers.small[0], numbers.small[1], numbers.results[1:]
    new[0], new[1], new[2], new[3] = a // b, a % b, a / b, floor(a / 4)
    new[4], new[5], new[6], new[7] = min(x, y), max(x, y, 0), x**2 - -y, abs(x) ** y
    new[8], new[9], new[10], new[11] = u + v, u - 7, u > a, u << 9 | v & 3
    new[12] = (np.float64(x).view(np.uint64) * PRIME ^ PRIME) >> np.uint64(40)
    single = np.float32(x) * HALF + np.float32(y) / np.float32(3)
    new[13], new[14], new[15] = single, single * 0.1, sqrt(single)
    new[16], new[17] = (a in ODD) + (b not in (0, 2)), 1 if -1 < x <= y else 0.5
    x, y = y, x - y
    new[18], new[19] = x, y
    new[18], new[19] = new[19], new[18]
    pair = swapped(a, x)
    x, a = pair
    new[20] = x = new[21] = x + a
    new[22], new[23] = count(numbers.results), numbers.results[0]
    new[24] = bool(a and count(numbers.results)) or not b
    total, end = 0, 4
    for index in range(end):
        end -= 1
        if not index:
            earlier = 0
        total += earlier
        earlier = index / 2
    for index in range(5, 0, -2):
        unread = count(numbers.results)  # noqa: F841
        total = 2 * total + index
    while end < 9:
        end += 1
        if end == 2:
            continue
        if end > 3:
            break
        total += end
    new[25], new[26] = total, len(new[2:-3])


def test_it_computes_what_numba_does(tmp_path):
    types = np.float64, np.int64, np.uint32, np.float64
    record = np.zeros(1, [(n, t, (32,)) for n, t in zip(Numbers._fields, types, strict=True)])
    numbers = Numbers(*(record[name][0] for name in Numbers._fields))
    unit = Translator({}, ())
    call = unit.call(differences, {"numbers": numbers})
    prelude = PRELUDE.replace('"rtpredict.h"', "<stdint.h>").replace("aligned(64)", "aligned(8)")
    text = f"{prelude}{unit.text(call)}\nvoid run(Numbers *numbers) {{ {call}; }}\n"
    (source := tmp_path / "unit.c").write_text(text)
    output_of(
        "cc", "-std=c99", "-O2", *STRICT, "-shared", "-fPIC", source, "-o", tmp_path / "unit.so"
    )
    import numba

    jit.register_kernels()
    in_numba = numba.njit(differences, **jit.OPTIONS)
    in_c = ctypes.CDLL(str(tmp_path / "unit.so")).run
    reals = itertools.product([nan, -inf, -0.0, 0.0, 0.3, -7.1], repeat=2)
    whole = itertools.cycle(itertools.product([-7, 0, 3, 2**40], [-2, 0, 2]))
    small = itertools.cycle([(0, 1), (2**32 - 1, 2**32 - 2), (5, 9), (2**31, 0), (1, 1)])
    for (x, y), numbers.whole[:2], numbers.small[:2] in zip(reals, whole, small, strict=False):
        numbers.reals[[0, -1]] = x, y
        copy = record.copy()
        in_numba(numbers)
        in_c(copy.ctypes)
        assert list(map(repr, copy["results"][0])) == list(map(repr, numbers.results))


def test_every_kernel_translates_and_gives_no_warning(tmp_path):
    for module in pkgutil.walk_packages(rtpredict.engine.__path__, "rtpredict.engine."):
        import_module(module.name)
    program = example().program
    state, unit = new_state(program), Translator({VERDICT: "rtp_verdict"}, ())
    given = {"program": program, "state": state}
    calls = [
        unit.call(kernel.step, given | {"now": 0.0, "waited": 0.0}),
        unit.call(kernel.silence, {"state": state, "seconds": 0.0, "failed": False}),
        unit.call(kernel.between_shots, given),
        unit.call(kernel.starts_next_shot, given),
    ]
    ours = ("rtpredict.engine", "rtpredict.physics")
    kernels = [each for each in jit.KERNELS if each.__module__.startswith(ours)]
    names = [f"{each.__module__.split('.')[-1]}_{each.__name__.strip('_')}" for each in kernels]
    text = unit.text(" ".join(calls))
    assert len(names) > 50
    assert [name for name in names if f" {name}(" not in text] == []
    (tmp_path / "rtpredict.h").write_text(c_header(["ip"]))
    used = "const Program *program, State *state, double now, double waited, double seconds"
    caller = f"void run({used}, bool failed) {{ {'; '.join(calls)}; }}"
    (tmp_path / "unit.c").write_text(f"{PRELUDE}{text}\n{caller}\n")
    for compiler in filter(installed, COMPILERS):
        output_of(*compiler.split(), *STRICT, "-fsyntax-only", tmp_path / "unit.c")


def allocates(numbers):
    numbers.results[:] = np.zeros(3)


def stores_a_slice(numbers):
    numbers.results[:2] = numbers.reals[:2]


def mixes_precisions(numbers):
    total = 0.0
    if numbers.whole[0]:
        total = np.float32(numbers.reals[0])
    return total


def mixes_signs(numbers):
    return numbers.whole[0] if numbers.reals[0] else PRIME * PRIME


def has_no_order(numbers):
    return numbers.results[0] + count(numbers.results)


def views_an_array(numbers):
    return numbers.reals.view(np.int64)[0]


def reads_its_counter_afterwards(numbers):
    for index in range(3):  # noqa: B007
        count(numbers.results)
    return index


def catches(numbers):
    try:
        count(numbers.results)
    finally:
        pass


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (allocates, "this call of `np.zeros`"),
        (stores_a_slice, "an assignment to anything but one number"),
        (mixes_precisions, "float32 and float64 in one place"),
        (mixes_signs, "int64 and float64 in one place"),
        (has_no_order, "a call that writes, beside a read"),
        (views_an_array, "`view` of anything but one number"),
        (reads_its_counter_afterwards, "a counter that is changed in its loop, or read after it"),
        (catches, "this statement"),
    ],
)
def test_what_it_does_not_know_is_refused_with_the_line(function, message):
    numbers = Numbers(np.zeros(2), np.zeros(2, int), np.zeros(2, np.uint32), np.zeros(2))
    with pytest.raises(Unsupported, match=f"C cannot be made of {message}") as caught:
        Translator({}, ()).call(jit.kernel(function), {"numbers": numbers})
    lines, first = inspect.getsourcelines(function)
    line = re.match(rf"{re.escape(__file__)}, line (\d+)", str(caught.value))[1]
    assert first < int(line) < first + len(lines)
