"""Writes a frame's verdict record as msgpack, in compiled code.

The verdict's shape becomes a list of instructions. They give the bytes that msgpack itself would.
"""

from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from rtpredict.engine import Engine
from rtpredict.engine.jit import kernel
from rtpredict.engine.records import Records, record
from rtpredict.engine.verdicts import shape
from rtpredict.service.zmq.decoding import Bytes

_COPY, _WHEN, _UNLESS, _INTEGER, _NUMBER, _HEXADECIMAL, _SUFFIX, _MAP, _GIVE_UP = range(9)
# An instruction reads `words[word] >> shift & mask`, where the words are the verdict record's.
_INSTRUCTION = record(code="i4", word="i4", shift="i4", count="i4", mask="i8", operand="i8")
_LONGEST = 24  # Bytes that any instruction but a copy writes.
_INSTANCE_DIGITS = 12

_Instructions = list[tuple[int, ...]]


class Encoder(NamedTuple):
    instructions: Records
    constants: Bytes
    output: Bytes


def _on(field: shape.Field, code: int, count: int = 0, operand: int = 0) -> _Instructions:
    bits = 8 * int(field.kind[1])
    mask = -1 if bits == 64 else 2**bits - 1
    return [(code, field.offset // 8, field.offset % 8 * 8, count, mask, operand & mask)]


class _Assembler:
    def __init__(self) -> None:
        self.constants = bytearray()

    def _copy(self, data: bytes) -> _Instructions:
        self.constants += data
        return [(_COPY, 0, 0, len(data), 0, len(self.constants) - len(data))]

    def _only(self, code: int, field: shape.Field, value: int, part: Any) -> _Instructions:
        body = self.of(part)
        return _on(field, code, len(body), value) + body

    def of(self, part: Any) -> _Instructions:
        match part:
            case shape.Field():
                return _on(part, _INTEGER)
            case shape.Number((first, *second)):
                return _on(first, _NUMBER, len(second), second[0].offset // 8 if second else 0)
            case shape.Choice(field, options):
                return [x for option in options.items() for x in self._only(_WHEN, field, *option)]
            case shape.If(field, then, if_zero):
                return self._only(_UNLESS, field, 0, then) + self._only(_WHEN, field, 0, if_zero)
            case shape.Flagged(field, entries):
                found = _on(field, _MAP)
                _, word, shift, *_ = found[0]
                for bit, (name, entry) in enumerate(entries.items()):
                    body = self.of(name) + self.of(entry)
                    found += [(_WHEN, word, shift + bit, len(body), 1, 1), *body]
                return found
            case shape.OfFrame(inner):
                return self.of(inner)
            case shape.Hexadecimal(field):
                return _on(field, _HEXADECIMAL, 16)
            case shape.Instance(number):
                instance = _on(shape.field("instance"), _HEXADECIMAL, _INSTANCE_DIGITS)
                return instance + (_on(number, _SUFFIX, _INSTANCE_DIGITS) if number else [])
            case shape.Words(field):
                return _on(field, _GIVE_UP)
            case dict():
                found = self._copy(msgpack.Packer().pack_map_header(len(part)))
                return found + [x for pair in part.items() for one in pair for x in self.of(one)]
        return self._copy(msgpack.packb(part))


def encoder_for(engine: Engine) -> Encoder:
    names, assembler = [detector.name for detector in engine.setup.detectors], _Assembler()
    instructions = assembler.of(shape.verdict_shape(engine.state.verdict[0], names))
    return Encoder(
        np.array(instructions, _INSTRUCTION),
        np.frombuffer(assembler.constants, np.uint8),
        np.zeros(len(assembler.constants) + _LONGEST * len(instructions), np.uint8),
    )


@kernel
def _put(output: Bytes, at: int, head: int, value: int, width: int) -> int:
    output[at] = head
    for index in range(width):
        output[at + width - index] = value >> 8 * index & 255
    return at + 1 + width


@kernel
def _put_integer(output: Bytes, at: int, value: int) -> int:
    if -32 <= value < 128:
        return _put(output, at, value & 255, 0, 0)
    power, size = 0, value if value > 0 else ~value << 1  # A negative one needs a bit for its sign.
    while power < 3 and size >> (8 << power):
        power += 1
    return _put(output, at, (0xCC if value > 0 else 0xD0) + power, value, 1 << power)


@kernel
def _put_digits(output: Bytes, at: int, value: int, base: int, count: int) -> int:
    for index in range(at + count - 1, at - 1, -1):
        digit, value = (value & 15, value >> 4) if base == 16 else (value % 10, value // 10)
        output[index] = digit + (48 if digit < 10 else 87)  # From "0", or from "a".
    return at + count


@kernel
def encode(encoder: Encoder, words: NDArray[np.int64]) -> int:
    """Returns the size of `encoder.output`, or −1 if the verdict has a reason to put in words."""
    output, at, index = encoder.output, 0, 0
    while index < len(encoder.instructions):
        each = encoder.instructions[index]
        code, value, index = each.code, words[each.word] >> each.shift & each.mask, index + 1
        if code == _COPY:
            for offset in range(each.count):
                output[at + offset] = encoder.constants[each.operand + offset]
            at += each.count
        elif code in (_WHEN, _UNLESS):
            index += 0 if (value == each.operand) == (code == _WHEN) else each.count
        elif code == _INTEGER:
            at = _put_integer(output, at, value)
        elif code == _NUMBER:
            number = np.int64(value).view(np.float64)
            if each.count:
                number += np.int64(words[each.operand]).view(np.float64)
            bits: Any = np.float64(number).view(np.int64)
            at = (
                _put(output, at, 0xCB, bits, 8)
                if number == number
                else _put(output, at, 0xC0, 0, 0)
            )
        elif code == _HEXADECIMAL:
            at = _put_digits(
                output, _put(output, at, 0xA0 + each.count, 0, 0), value, 16, each.count
            )
        elif code == _SUFFIX:  # It lengthens the text that was just written.
            digits, rest = 1, value // 10
            while rest:
                digits, rest = digits + 1, rest // 10
            output[at - each.count - 1] += 1 + digits
            at = _put_digits(output, _put(output, at, 45, 0, 0), value, 10, digits)  # A hyphen.
        elif code == _MAP:
            entries = 0
            while value:
                entries, value = entries + (value & 1), value >> 1
            is_short = entries < 16
            at = _put(
                output, at, 0x80 + entries if is_short else 0xDE, entries, 0 if is_short else 2
            )
        else:
            return -1
    return at
