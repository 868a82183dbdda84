"""Python's statements and functions as C."""

import ast
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rtpredict.engine import jit
from rtpredict.export.translator.expressions import INFIX, Expressions, address, compared
from rtpredict.export.translator.source import assigned, function_source, needed, short_name
from rtpredict.export.translator.unit import (
    FUNCTIONS,
    INDENT,
    Definition,
    Unit,
    commented,
    identifiers,
    struct_of,
)
from rtpredict.export.translator.values import (
    AN_ELEMENT,
    ANY_MEMORY,
    ATOM,
    INT,
    Array,
    Type,
    Unsupported,
    Value,
    converted,
    fitted,
    is_number,
    is_record,
    joined,
    literal,
    made_of,
)

Kernel = Callable[..., Any]


class Signature(NamedTuple):
    """Of a function in C. It has only the parameters that it uses."""

    name: str
    result: Type
    parameters: list[tuple[int, bool]]  # Which argument each is, and whether it is only its length.
    written: set[int]  # The arguments through which it writes.
    dispatches: bool  # True if it chooses among kernels, or calls a function that does.


class Translator(Unit):
    """A branch that calls one of the `unused` kernels is left out."""

    def __init__(self, declared: Mapping[np.dtype[Any], str], unused: Collection[Kernel]) -> None:
        super().__init__(declared)
        self.unused = unused
        self._signatures: dict[tuple[Kernel, tuple[Type, ...]], Signature] = {}

    def signature(self, kernel: Kernel, types: tuple[Type, ...]) -> Signature:
        if (kernel, types) not in self._signatures:
            self._signatures[kernel, types] = _Function(self, kernel).define(types)
        return self._signatures[kernel, types]

    def text(self, user: str) -> str:
        """A version for types that had not yet settled is never called, and gives up its name."""
        text = super().text(user)
        for name, *_ in self._signatures.values():
            first = name.removesuffix("_2")
            if first != name and f" {first}(" not in text:
                text = text.replace(f"{name}(", f"{first}(")
        return text

    def call(self, kernel: Kernel, arguments: Mapping[str, Any]) -> str:
        """A call from other C. Each argument is its text there, with an example of its value."""
        values = [
            Value(text, struct_of(each), pointer=True)
            if isinstance(each, tuple)
            else Value(text, np.asarray(each).dtype)
            for text, each in arguments.items()
        ]
        return _Function(self, kernel).call_kernel(kernel, values).text


def _widened(argument: Value, hint: object) -> Value:
    """So that one function serves integers of every width."""
    is_narrow = is_number(argument.type) and np.can_cast(argument.type, INT)
    return converted(argument, INT) if hint is int and is_narrow else argument


class _Line(NamedTuple):
    text: list[str]
    sets: str = ""  # The variable that it is for, if it does nothing else.
    otherwise: Sequence[str] = ()  # What must remain of it if that variable is never read.


@dataclass
class _Block:
    lines: list[_Line] = field(default_factory=list)
    variables: dict[str, tuple[str, object]] = field(default_factory=dict)  # Name in C, and key.
    names: list[str] = field(default_factory=list)  # All that it declares, in C.

    def prune(self) -> set[str]:
        """Drop each variable that is never read, since a compiler would warn. Returns those."""
        dead: set[str] = set()
        while True:
            read = {n for e in self.lines for n in identifiers("\n".join(e.text)) if n != e.sets}
            if not (found := set(self.names) - read - dead):
                return dead
            dead |= found
            self.lines = [_Line(list(e.otherwise)) if e.sets in dead else e for e in self.lines]


class _Function(Expressions):
    """Types and writes are learnt on the way, so the body is translated until they have settled."""

    unit: Translator

    def __init__(self, unit: Translator, function: Kernel) -> None:
        super().__init__(unit, function)
        self._source, self._node = function_source(function)
        self._known: dict[object, tuple[Type, frozenset[str]]] = {}  # Of each variable, by its key.
        self._blocks: list[_Block] = []
        self._notes: tuple[str, Sequence[str]] = "", ()  # The comments for the next line.
        self._statement: ast.stmt = self._node
        self._dispatches = 0  # Calls so far of functions that do.

    def define(self, types: Sequence[Type]) -> Signature:
        node, names = self._node, [each.arg for each in self._node.args.args]
        if len(names) != len(types) or node.args.defaults:
            raise Unsupported(f"a call of {node.name} that does not give each of its arguments")
        body, before = node.body[bool(ast.get_docstring(node)) :], None
        while before != (now := (dict(self._known), set(self.written), len(self.unit.definitions))):
            before, self._blocks, parameters = now, [block := _Block()], {}
            for index, (name, kind) in enumerate(zip(names, types, strict=True)):
                given = Value("", kind, roots=frozenset([name]))
                self._learn(key := self._declare(name, node), given)
                if is_number(kind):
                    fitted(given, self._known[key][0])
                for is_length, (each, text) in enumerate(self._declarations(name).items()):
                    parameters[each] = text, index, bool(is_length)
            self._statements(body, set())
        dead = block.prune()
        # A parameter that is only ever set is not passed, and its lines have gone.
        kept = [each for name, each in parameters.items() if name not in dead]
        result, module = self._known.get("return", (None,))[0], self.function.__module__
        name = self.unit.free_name(f"{short_name(module)}_{node.name.strip('_')}")
        storage = "KERNEL" if jit.KERNELS[self.function] else "static"
        listed = ", ".join(text for text, *_ in kept) or "void"
        about = (ast.get_docstring(node) or "").splitlines()
        lines = commented(
            f"{storage} {self.unit.type_name(result)} {name}({listed}) {{", above=about
        )
        lines += [text for line in block.lines for text in line.text]
        self.unit.definitions[name] = Definition(
            FUNCTIONS, "\n".join([*lines, "}"]), module, (node.lineno, 0)
        )
        written = {names.index(each) for each in self.written}
        is_generated = self.function.__code__.co_filename.startswith("<")
        used = [(index, length) for _, index, length in kept]
        return Signature(name, result, used, written, is_generated or self._dispatches > 0)

    def call_kernel(self, kernel: Kernel, arguments: Sequence[Value]) -> Value:
        hints = (each.annotation for each in inspect.signature(kernel).parameters.values())
        arguments = [_widened(each, next(hints, None)) for each in arguments]
        signature = self.unit.signature(kernel, tuple(each.type for each in arguments))
        self._dispatches += signature.dispatches
        for index in signature.written:
            self.written |= arguments[index].roots
        given = [
            (arguments[n].length if length else address(arguments[n]))
            for n, length in signature.parameters
        ]
        text = f"{signature.name}({', '.join(each.text for each in given if each)})"
        if any(each.writes and each not in given for each in arguments):
            raise Unsupported("a call that writes, as an argument that is not used")
        made = made_of(text, signature.result, ATOM, *arguments)
        if any(each.roots & self.written for each in arguments if not is_number(each.type)):
            made = replace(made, reads=made.reads | {ANY_MEMORY})
        length = literal(len(made.type)) if isinstance(made.type, tuple) else None
        return replace(made, writes=made.writes or bool(signature.written), length=length)

    # Variables.

    def _find(self, name: str) -> tuple[str, object] | None:
        return next((b.variables[name] for b in self._blocks if name in b.variables), None)

    def _declare(self, name: str, place: object) -> object:
        text = name if name.strip("_") else f"unused{len(name)}"
        taken = {each for block in self._blocks for each in block.names}
        while text in taken or self.unit.free_name(text) != text:
            text += "_"
        self._blocks[-1].variables[name] = text, (name, place)
        self._blocks[-1].names += [text, f"{text}_length"]
        return name, place

    def _learn(self, key: object, value: Value) -> Type:
        kind, roots = self._known.get(key, (value.type, frozenset()))
        roots |= frozenset() if is_number(value.type) else value.roots
        self._known[key] = joined(kind, value.type), roots
        return self._known[key][0]

    def variable(self, name: str) -> Value | None:
        if not (found := self._find(name)) or found[1] not in self._known:
            return None
        text, (kind, roots) = found[0], self._known[found[1]]
        made = Value(text, kind, pointer=is_record(kind), roots=roots, reads=frozenset([name]))
        if isinstance(kind, Array):
            return replace(made, length=Value(f"{text}_length", INT, reads=made.reads))
        return replace(made, length=literal(len(kind))) if isinstance(kind, tuple) else made

    def _declarations(self, name: str) -> dict[str, str]:
        """An array is a pointer and a length. A pointer is `const` unless it is written through."""
        if not (variable := self.variable(name)):
            return {}
        text, kind = variable.text, variable.type
        if not (isinstance(kind, Array) or is_record(kind)):
            return {text: f"{self.unit.type_name(kind)} {text}"}
        const = "" if variable.roots and variable.roots <= self.written else "const "
        if not isinstance(kind, Array):
            return {text: f"{const}{self.unit.type_name(kind)} *{text}"}
        pointer = f"{const}{self.unit.type_name(kind.element)} *{text}"
        return {text: pointer, f"{text}_length": f"int64_t {text}_length"}

    def _set(self, name: str, value: Value) -> None:
        found = self._find(name)
        key = found[1] if found else self._declare(name, (self._statement, len(self._blocks)))
        value = address(fitted(value, self._learn(key, value)))
        parts = zip(self._declarations(name).items(), (value, value.length), strict=False)
        for (text, declaration), part in parts:
            assert part is not None
            effect = f"(void){part.text};" if part.writes else ""
            self._emit(f"{text if found else declaration} = {part.text};", text, effect)

    def _kept(self, value: Value, hint: str) -> Value:
        """In a variable of its own."""
        while self._find(hint) or hint in self.function.__code__.co_varnames:
            hint += "_"
        self._set(hint, value)
        return self.variable(hint) or value

    # Statements.

    def _emit(self, code: str, sets: str = "", otherwise: str = "") -> None:
        indent, (beside, above) = INDENT * len(self._blocks), self._notes
        self._notes = "", ()
        rest = commented(otherwise, indent=indent) if otherwise else []
        self._blocks[-1].lines.append(_Line(commented(code, beside, above, indent), sets, rest))

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._blocks.append(block := _Block())
        yield
        self._blocks.pop().prune()
        self._blocks[-1].lines += block.lines

    def _comments(self, node: ast.stmt) -> tuple[str, Sequence[str]]:
        head = getattr(node, "test", None) or getattr(node, "iter", node)
        return self._source.beside(node.lineno, head.end_lineno), self._source.above(node.lineno)

    def _statements(self, body: Sequence[ast.stmt], after: set[str]) -> None:
        for index, node in enumerate(body):
            try:
                self._translate(node, needed(body[index + 1 :], after))
            except Unsupported as error:
                if not hasattr(error, "__notes__"):
                    place = f"{self.function.__code__.co_filename}, line {node.lineno}"
                    error.args = (f"{place}: C cannot be made of {error}",)
                error.add_note(
                    f"in {self._node.name}: {self._source.lines[node.lineno - 1].strip()}"
                )
                raise

    def _translate(self, node: ast.stmt, after: set[str]) -> None:
        if isinstance(node, ast.If | ast.For | ast.While):
            self._declare_ahead(node, after)
        self._statement, self._notes = node, self._comments(node)
        match node:
            case ast.Assign(targets, value):
                self._assign(targets, self.value(value))
            case ast.AnnAssign(target, _, value) if value:
                self._assign([target], self.value(value))
            case ast.AugAssign(target, operator, value):
                self._change(target, type(operator), self.value(value))
            case ast.Expr(ast.Call() as call):
                self._emit(f"{self.value(call).text};")
            case ast.Return(value):
                self._return(self.value(value) if value else None)
            case ast.If():
                self._if(node, after)
            case ast.While(test, body, []):
                self._emit(f"while ({self.condition(test).text}) {{")
                with self._nested():
                    self._statements(body, needed([node], after))
                self._emit("}")
            case ast.For(orelse=[]):
                self._for(node, after)
            case ast.Break() | ast.Continue():
                self._emit(f"{ast.unparse(node)};")
            case _:
                raise Unsupported("this statement")

    def _declare_ahead(self, node: ast.If | ast.For | ast.While, after: set[str]) -> None:
        """A variable that is set inside a block, and read beyond it or in a later round."""
        beyond = after if isinstance(node, ast.If) else needed([node], after)
        for name in sorted(assigned(node) & beyond):
            if not self._find(name):
                kind = self._known.get(self._declare(name, node), (None,))[0]
                for text, declaration in self._declarations(name).items():
                    self._emit(declaration + (";" if isinstance(kind, tuple) else " = 0;"), text)

    def _return(self, value: Value | None) -> None:
        if value and value.type is not None:
            self._emit(f"return {self._fitted(value, self._learn('return', value)).text};")
            return
        if value:
            self._emit(f"{value.text};")
        self._emit("return;")

    def _fitted(self, value: Value, kind: Type) -> Value:
        if isinstance(kind, tuple) and value.items:
            items = zip(value.items, kind, strict=True)
            return self.packed([replace(fitted(*each), type=each[1]) for each in items])
        return fitted(value, kind)

    def _if(self, node: ast.If, after: set[str]) -> None:
        opening, rest = "if", list[ast.stmt]([node])
        while len(rest) == 1 and isinstance(branch := rest[0], ast.If):
            rest = branch.orelse
            calls = (each for each in ast.walk(branch.body[0]) if isinstance(each, ast.Call))
            callees = [found[2] for each in calls if (found := self.outside(each.func))]
            if isinstance(branch.body[0], ast.Return) and any(
                c in self.unit.unused for c in callees
            ):
                continue
            self._notes = self._comments(branch)
            self._emit(f"{opening} ({self.condition(branch.test).text}) {{")
            with self._nested():
                self._statements(branch.body, after)
            opening = "} else if"
        self._notes = "", ()
        if opening == "if":
            self._statements(rest, after)
            return
        if rest:
            before = self._source.above(rest[0].lineno)
            self._notes = self._source.beside(rest[0].lineno - len(before) - 1, None), ()
            self._emit("} else {")
            with self._nested():
                self._statements(rest, after)
        self._emit("}")

    def _loop(self, node: ast.For) -> tuple[str, list[Value], tuple[ast.expr, Value] | None]:
        """Its counter, the arguments of its range, and any target with the array that fills it."""
        found = self.outside(node.iter.func) if isinstance(node.iter, ast.Call) else None
        callee = found and found[2]
        match node.target, node.iter:
            case ast.Name(counter), ast.Call(_, arguments, []) if callee is range:
                return counter, [self.value(each) for each in arguments], None
            case ast.Tuple([ast.Name(counter), item]), ast.Call(_, [of], []) if callee is enumerate:
                array = self.value(of)
            case ast.Name(name) as item, of:
                counter, array = f"{name}_index", self.value(of)
            case _:
                raise Unsupported("this kind of loop")
        if not array.length or array.reads_memory or array.reads & assigned(*node.body):
            raise Unsupported("a loop over something other than an array that stays the same")
        return counter, [array.length], (item, array)

    def _for(self, node: ast.For, after: set[str]) -> None:
        counter, bounds, filled = self._loop(node)
        changed = assigned(*node.body)
        if counter in changed | after:
            raise Unsupported("a counter that is changed in its loop, or read after it")
        first, end, step = [literal(0), *bounds, literal(1)][len(bounds) > 1 :][:3]
        if step.reads_memory or step.reads & changed:
            raise Unsupported("a step that may change in its loop")
        if end.reads_memory or end.writes or end.reads & changed:  # Python computes it once.
            end = self._kept(end, f"{counter}_end")
        first, end, step = (converted(each, INT) for each in (first, end, step))
        with self._nested():
            # The counter hides any variable of its name for as long as the loop lasts.
            outer = [block.variables.pop(counter, None) for block in self._blocks[:-1]]
            self._learn(self._declare(counter, (node, "counter")), Value("", INT))
            index = self.variable(counter)
            assert index is not None
            test = compared(index, ">" if (step.constant or 0) < 0 else "<", end).text
            advance = "++" if step.text == "1" else f" += {step.text}"
            block = self._blocks.pop()  # The head is indented as the statement before it.
            lines, dispatches = self._blocks[-1].lines, self._dispatches
            head = len(lines)
            self._emit(
                f"for (int64_t {index.text} = {first.text}; {test}; {index.text}{advance}) {{"
            )
            self._blocks.append(block)
            if filled:
                self._assign(filled[:1], self.element(filled[1], index))
            self._statements(node.body, needed([node], after))
        if self._dispatches > dispatches:  # Unrolled, the compiler makes each choice itself.
            lines.insert(head, _Line([INDENT * len(self._blocks) + "UNROLLED"]))
        for block, variable in zip(self._blocks, outer, strict=True):
            block.variables |= {counter: variable} if variable else {}
        self._emit("}")

    def _assign(self, targets: Sequence[ast.expr], value: Value) -> None:
        if len(targets) > 1 and value.constant is None:
            if isinstance(first := targets[0], ast.Name):
                self._set(first.id, value)
                targets, value = targets[1:], self.value(first)
            else:
                value = self._kept(value, "value")
        for target in targets:
            if isinstance(target, ast.Tuple):
                self._unpack(target.elts, value)
            elif isinstance(target, ast.Name):
                self._set(target.id, value)
            else:
                self._store(target, "=", value)

    def _store(self, target: ast.expr, sign: str, value: Value) -> None:
        place = self.value(target)
        if not is_number(place.type) or not place.roots:
            raise Unsupported("an assignment to anything but one number in a record or an array")
        self.written |= place.roots
        indices = (each.slice for each in ast.walk(target) if isinstance(each, ast.Subscript))
        if value.writes and any(self.value(each).reads_memory for each in indices):
            raise Unsupported("a call that writes, beside a read in the index of its target")
        self._emit(f"{place.text} {sign} {converted(value, place.type).text};")

    def _unpack(self, targets: Sequence[ast.expr], whole: Value) -> None:
        """Python computes every value before it assigns any."""
        if not whole.items:
            whole = whole if whole.text.isidentifier() else self._kept(whole, "returned")
        values = list(whole.items) or [self.element(whole, literal(n)) for n in range(len(targets))]
        changed: set[str] = set()
        for index, (target, value) in enumerate(zip(targets, values, strict=True)):
            memory = any(each.startswith(".") for each in changed)
            clash = value.reads & changed or (memory and ANY_MEMORY in value.reads)
            if clash or (whole.writes and whole.items):
                name = getattr(target, "id", None) or getattr(target, "attr", "value")
                values[index] = self._kept(value, f"next_{name}")
            if isinstance(target, ast.Attribute):
                changed.add(f".{target.attr}")
            else:
                changed |= assigned(target) or {AN_ELEMENT}
        for target, value in zip(targets, values, strict=True):
            self._assign([target], value)

    def _change(self, target: ast.expr, operator: type, value: Value) -> None:
        old = self.value(target)
        new = self.binary(old, operator, value)
        if operator not in INFIX or new.type != old.type:
            self._assign([target], new)
        elif isinstance(target, ast.Name):
            code = f"{old.text} {INFIX[operator][0]}= {converted(value, old.type).text};"
            self._emit(code, old.text, f"(void){value.within(ATOM)};" if value.writes else "")
        else:
            self._store(target, f"{INFIX[operator][0]}=", value)
