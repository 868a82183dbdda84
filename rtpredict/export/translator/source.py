"""What the Python source says beside its values: comments, and where each name is defined."""

import ast
import inspect
import io
import linecache
import sys
import tokenize
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.util import resolve_name
from types import ModuleType
from typing import Any


class Source:
    def __init__(self, text: str) -> None:
        self.text, self.lines, self.tree = text, text.splitlines(), ast.parse(text)
        tokens = tokenize.generate_tokens(io.StringIO(text).readline)
        self.comments = {  # By line.
            token.start[0]: token.string.lstrip("# ")
            for token in tokens
            if token.type == tokenize.COMMENT
            and not token.string.startswith(("# fmt:", "# type:", "# noqa"))
        }

    def above(self, line: int) -> list[str]:
        """The comments that stand on lines of their own, just before this one."""
        if line - 1 in self.comments and self.lines[line - 2].lstrip().startswith("#"):
            return [*self.above(line - 1), self.comments[line - 1]]
        return []

    def beside(self, first: int, last: int | None) -> str:
        lines = range(first, (last or first) + 1)
        return " ".join(self.comments[line] for line in lines if line in self.comments)


@cache
def _parsed(text: str) -> Source:
    return Source(text)


@cache
def function_source(function: Callable[..., Any]) -> tuple[Source, ast.FunctionDef]:
    source = _parsed("".join(linecache.getlines(function.__code__.co_filename)))
    line = function.__code__.co_firstlineno  # Of its first decorator, if it has one.
    found = (node for node in source.tree.body if isinstance(node, ast.FunctionDef))
    return source, min(
        (node for node in found if node.lineno >= line), key=lambda node: node.lineno
    )


def defined_by(node: ast.stmt) -> list[str]:
    match node:
        case ast.ClassDef(name) | ast.AnnAssign(ast.Name(name)):
            return [name]
        case ast.Assign(targets):
            found = (each for target in targets for each in ast.walk(target))
            return [each.id for each in found if isinstance(each, ast.Name)]
    return []


@cache
def definition(module: ModuleType, name: str) -> tuple[ModuleType, Source, ast.stmt] | None:
    """The statement that gives a module's constant its value, through any imports."""
    if not getattr(module, "__file__", "").endswith(".py"):
        return None
    source = _parsed(inspect.getsource(module))
    for node in source.tree.body:
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    origin = resolve_name(
                        "." * node.level + (node.module or ""), module.__package__
                    )
                    return definition(sys.modules[origin], alias.name)
        elif name in defined_by(node):
            return module, source, node
    return None


def field_lines(node: ast.stmt) -> dict[str, int]:
    """Where each field of a record or of a named tuple is defined."""
    lines = {}
    for each in ast.walk(node):
        match each:
            case ast.keyword(str(name)) | ast.AnnAssign(ast.Name(name)):
                lines[name] = each.lineno
    return lines


def constants(package: str) -> Iterator[tuple[ModuleType, str, object]]:
    for name, module in sorted(sys.modules.items()):
        if name.startswith(package):
            yield from ((module, *each) for each in vars(module).items() if each[0].isupper())


def short_name(module: str) -> str:
    return module.rpartition(".")[2]


@cache
def _names(node: ast.AST, context: type) -> frozenset[str]:
    found = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return frozenset(each.id for each in found if isinstance(each.ctx, context))


def assigned(*nodes: ast.AST) -> set[str]:
    return {name for node in nodes for name in _names(node, ast.Store)}


def needed(statements: Sequence[ast.stmt], after: set[str]) -> set[str]:
    """The variables whose present values may still be read, by these statements or after them."""
    for node in reversed(statements):
        match node:
            case ast.If(test, body, orelse):
                after = needed(body, after) | needed(orelse, after) | _names(test, ast.Load)
            case ast.For(target, iterable, body):
                inside = needed(body, set()) - assigned(target)
                after = after | _names(iterable, ast.Load) | inside
            case ast.While(test, body):
                after = after | _names(test, ast.Load) | needed(body, set())
            case ast.AugAssign():
                after = after | _names(node, ast.expr_context)
            case _:
                after = after - assigned(node) | _names(node, ast.Load)
    return after
