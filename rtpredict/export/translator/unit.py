"""The definitions of one C file: constants, structs, data, and the functions that use them."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from graphlib import TopologicalSorter
from itertools import chain, count, groupby
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtpredict.export.translator import source
from rtpredict.export.translator.values import (
    ATOM,
    Array,
    Type,
    Unsupported,
    Value,
    is_number,
    is_record,
    literal,
    number_type,
    spelt,
)

WIDTH, INDENT = 100, "    "
CONSTANTS, TYPES, HELPERS, DATA, FUNCTIONS = range(5)  # The parts of the file, in order.

# Words of C and C++, and names from their headers, that are free in Python.
RESERVED = frozenset(
    """auto case catch char const default delete do double enum explicit export extern fabs false
    float friend goto inline long memcpy mutable namespace new operator pow private protected public
    register restrict short signed sizeof static struct switch template this throw true typedef
    union unsigned using virtual void volatile xor linux unix errno DOMAIN HUGE INFINITY NAN NULL
    OVERFLOW UNDERFLOW LENGTH KERNEL ALIGNED OPERATORS UNROLLED""".split()  # noqa: SIM905
)


class Definition(NamedTuple):
    part: int
    text: str
    module: str = ""  # Of Python, that it comes from.
    place: tuple[int, int] = (0, 0)  # In that module.


@lru_cache(4096)
def identifiers(text: str) -> frozenset[str]:
    """The names in some C, but for those of fields."""
    code = re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)
    return frozenset(re.findall(r"(?<![\w.])(?<!->)[A-Za-z_]\w*", code))


def comment(text: str) -> str:
    """No text can run on into the next line, or make a compiler warn."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    return re.sub(r"\?(?=\?)", "? ", f"// {printable}").rstrip("\\ ")


def commented(
    code: str, beside: str = "", above: Sequence[str] = (), indent: str = ""
) -> list[str]:
    """Lines of C. A long one is broken where the fewest brackets are open."""
    lines, rest = [indent + comment(each) for each in above], indent + code
    if beside and len(f"{rest} {comment(beside)}") > WIDTH:
        lines.append(indent + comment(beside))
    elif beside:
        return [*lines, f"{rest} {comment(beside)}"]
    while len(rest) > WIDTH and not code.startswith("#"):
        places = re.finditer(r"(?<=[,;]) | (?=(&&|\|\||[-+*/?:<>|&]|[<>=!]=) )|(?<==) ", rest)
        ranks = [
            (rest.count("(", 0, at) - rest.count(")", 0, at), _looseness(rest, at), -at)
            for at in (place.start() for place in places)
            if len(indent) + WIDTH // 4 < at <= WIDTH
        ]
        if not ranks:
            break
        lines.append(rest[: (at := -min(ranks)[2])])
        rest = indent + 2 * INDENT + rest[at + 1 :]
    return [*lines, rest]


def _looseness(line: str, at: int) -> int:
    if line[at - 1] in ",;":
        return 0
    marks = (" ? ", " : "), (" || ",), (" && ",), (" + ", " - "), ("",)
    return next(rank for rank, each in enumerate(marks, 1) if line.startswith(each, at))


def field_name(name: str) -> str:
    return f"{name}_" if name in RESERVED else name


def struct_of(arrays: Any) -> np.dtype[Any]:
    """A named tuple of arrays as one record."""
    fields = [(name, each.dtype, each.shape) for name, each in arrays._asdict().items()]
    return np.dtype(fields, align=True, metadata={"class": type(arrays)})


class Unit:
    """`declared` names the records that a header has declared already."""

    def __init__(self, declared: Mapping[np.dtype[Any], str]) -> None:
        self.definitions: dict[str, Definition] = {}
        self._records = dict(declared)
        self._constants: dict[tuple[str, str], Value] = {}

    def free_name(self, *wanted: str) -> str:
        numbered = (f"{wanted[-1]}_{number}" for number in count(2))
        names = chain(wanted, numbered)
        return next(name for name in names if name not in self.definitions and name not in RESERVED)

    def text(self, user: str) -> str:
        """Every definition that this text needs, and no other."""
        known, order = self.definitions, dict[str, None]()
        numbers = {name: number for number, name in enumerate(known)}

        @cache
        def needs(name: str) -> list[str]:
            text = known[name].text if name else user
            text = text[: text.index("=")] if name and known[name].part == DATA else text
            return sorted(identifiers(text) & known.keys() - {name}, key=numbers.__getitem__)

        def add(name: str) -> None:
            """After all that it needs."""
            if name not in order:
                for each in needs(name):
                    add(each)
                order[name] = None

        add("")
        # Each module's definitions stay together and in their order, as far as C allows.
        reached, modules = list(order)[:-1], TopologicalSorter[str]()
        for name in reached:
            part, _, module, _ = known[name]
            below = (known[each].module for each in needs(name) if known[each].part == part)
            modules.add(module, *(each for each in below if each != module))
        ranks = list(modules.static_order())
        order.clear()
        for name in sorted(reached, key=lambda n: (ranks.index(known[n].module), known[n].place)):
            add(name)
        chosen = sorted((known[name] for name in order), key=lambda each: each.part)
        blocks = []
        for (part, module), group in groupby(chosen, lambda each: (each.part, each.module)):
            texts = [each.text for each in group]
            title = [f"// ---- From {module} ".ljust(WIDTH, "-")] if module else []
            blocks += [*title, "\n".join(texts)] if part == CONSTANTS else [*title, *texts]
        return "\n\n".join(blocks)

    def helper(self, name: str, result: Type, parameters: Mapping[str, Type], *body: str) -> str:
        listed = ", ".join(f"{self.type_name(kind)} {each}" for each, kind in parameters.items())
        head = commented(f"static inline {self.type_name(result)} {name}({listed}) {{")
        lines = [*head, *(INDENT + line for line in body), "}"]
        self.definitions.setdefault(name, Definition(HELPERS, "\n".join(lines)))
        return name

    def type_name(self, kind: Any) -> str:
        if kind is None:
            return "void"
        if isinstance(kind, tuple):
            return self._tuple(kind)
        if is_record(kind):
            return self._records.get(kind) or self._struct(kind)
        if not is_number(kind):
            raise Unsupported("an array that is returned, or kept in a tuple")
        return number_type(kind)

    def _tuple(self, kinds: tuple[np.dtype[Any], ...]) -> str:
        if not all(map(is_number, kinds)):
            raise Unsupported("a tuple of anything but numbers")
        if len(set(kinds)) == 1:
            name = f"{kinds[0].name}_x{len(kinds)}"
            fields = f"{number_type(kinds[0])} at[{len(kinds)}];"
        else:
            name = "_and_".join(kind.name for kind in kinds)
            fields = " ".join(f"{number_type(kind)} at{n};" for n, kind in enumerate(kinds))
        self.definitions.setdefault(
            name, Definition(TYPES, f"typedef struct {{ {fields} }} {name};")
        )
        return name

    def _struct(self, record: np.dtype[Any]) -> str:
        """It has the name and the comments of its definition in Python."""
        if record.metadata:
            name = record.metadata["class"].__name__
            module = sys.modules[record.metadata["class"].__module__]
        else:
            known = source.constants("rtpredict.engine")
            same = (each for each in known if isinstance(each[2], np.dtype) and each[2] == record)
            module, name, _ = next(same)
        found = source.definition(module, name)
        assert found is not None and record.names is not None
        module, text, node = found
        places = source.field_lines(node)
        lines = commented("typedef struct {", above=text.above(node.lineno))
        for field in record.names:
            kind, line = record[field], places.get(field, 0)
            sizes = "".join(f"[{max(size, 1)}]" for size in kind.shape)  # C has no empty array.
            aligned = " ALIGNED" if record.metadata and is_number(kind.base) else ""
            code = f"{self.type_name(kind.base)} {field_name(field)}{sizes}{aligned};"
            notes = (text.beside(line, line), text.above(line)) if line > node.lineno else ("", [])
            lines += commented(code, *notes, INDENT)
        name = self._records[record] = self.free_name(name.title().replace("_", ""))
        lines.append(f"}} {name};")
        self.definitions[name] = Definition(
            TYPES, "\n".join(lines), module.__name__, (node.lineno, 0)
        )
        return name

    def constant(self, module: ModuleType, name: str, value: Any) -> Value:
        """A module's constant, under its own name."""
        if not (found := source.definition(module, name)):
            plain = literal(value)
            if not np.isfinite(value):
                return plain
            found = module, source.Source(""), ast.Pass(lineno=0, end_lineno=0)
        module, text, node = found
        key = module.__name__, name
        if key not in self._constants:
            short = name.upper().strip("_")
            name = self.free_name(short, f"{source.short_name(module.__name__).upper()}_{short}")
            together = [*source.defined_by(node), key[1]]  # Several may share a statement.
            place = node.lineno, together.index(key[1])
            first = place[1] == 0
            beside = text.beside(node.lineno, node.lineno) if first else ""
            above = text.above(node.lineno) if first else []
            if isinstance(value, tuple | np.ndarray):
                code, made = self._table(name, np.asarray(value), *found)
                lines = [*map(comment, above), *map(comment, filter(None, [beside])), code]
            else:
                made = replace(plain := literal(value), text=name, binding=ATOM)
                lines = commented(f"#define {name} {plain.within(ATOM)}", beside, above)
            self.definitions[name] = Definition(CONSTANTS, "\n".join(lines), key[0], place)
            self._constants[key] = made
        return self._constants[key]

    def _table(
        self,
        name: str,
        table: NDArray[Any],
        module: ModuleType,
        text: source.Source,
        node: ast.stmt,
    ) -> tuple[str, Value]:
        """One that is written out in names keeps those, its layout and its comments."""
        if not is_number(table.dtype):
            raise Unsupported("a table of anything but numbers")
        body = "\n".join(self._initialiser(table, ""))
        rows = next((each for each in ast.walk(node) if isinstance(each, ast.List)), None)
        cells = [each for each in ast.walk(rows or ast.Pass()) if isinstance(each, ast.Name)]
        if rows and len(cells) == table.size:
            names = {e.id: self.constant(module, e.id, getattr(module, e.id)).text for e in cells}
            names |= {"[": "{", "]": "}"}
            body = re.sub(
                r"#(.*)|\w+|[][]",
                lambda word: comment(word[1].strip()) if word[1] else names[word[0]],
                ast.get_source_segment(text.text, rows) or "",
            )
        sizes = "".join(f"[{size}]" for size in table.shape)
        kind: Type = table.dtype
        for _ in table.shape:
            kind = Array(kind)
        items = [Value(f"{name}[{n}]", table.dtype) for n in range(len(table)) if table.ndim == 1]
        made = Value(name, kind, length=literal(len(table)), items=tuple(items))
        return f"static const {number_type(table.dtype)} {name}{sizes} = {body};", made

    def data(self, name: str, arrays: Any, labels: Mapping[str, Sequence[str]]) -> None:
        """A named tuple of arrays as a constant. `labels` says what the records of each are for."""
        lines = [f"static const {self.type_name(struct_of(arrays))} {name} = {{"]
        for field, array in arrays._asdict().items():
            inner = self._initialiser(array, INDENT, labels.get(field, ()))
            lines += [INDENT + comment(field), "\n".join(inner) + ","]
        self.definitions[name] = Definition(DATA, "\n".join([*lines, "};"]))

    def _initialiser(
        self, array: NDArray[Any], indent: str, labels: Sequence[str] = ()
    ) -> Iterator[str]:
        inner = indent + INDENT
        if array.dtype.names:
            yield indent + "{"
            for index, record in enumerate(array if len(array) else np.zeros(1, array.dtype)):
                label = labels[index] if index < len(labels) else ""
                yield from commented("{", f"{index}: {label}" if label else "", indent=inner)
                for field in array.dtype.names:
                    value = "\n".join(self._initialiser(np.asarray(record[field]), inner + INDENT))
                    yield f"{value + ',':<36} {comment(field)}"
                yield inner + "},"
            yield indent + "}"
        elif array.ndim == 0:
            yield indent + spelt(array[()], array.dtype)
        elif array.ndim > 1:
            rows = ("\n".join(self._initialiser(row, inner)) + "," for row in array)
            yield from (indent + "{", *rows, indent + "}")
        else:
            yield from _numbers(array, indent)


def _numbers(array: NDArray[Any], indent: str) -> list[str]:
    """C fills in the zeros at the end."""
    used = np.flatnonzero(np.ascontiguousarray(array).view(f"u{array.itemsize}"))
    numbers = array[: used[-1] + 1].tolist() if len(used) else []
    words = [spelt(each, array.dtype) for each in numbers] or ["0"]
    if len(words) < WIDTH and len(line := f"{indent}{{{', '.join(words)}}}") < WIDTH - 20:
        return [line]
    each = max((WIDTH - len(indent + INDENT)) // (max(map(len, words)) + 2), 1)
    rows = (", ".join(words[start : start + each]) for start in range(0, len(words), each))
    return [indent + "{", *(f"{indent}{INDENT}{row}," for row in rows), indent + "}"]
