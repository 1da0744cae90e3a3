"""Reads which names a module of the user's uses, and cuts what drawing cannot need from it."""

import ast
import contextlib
import importlib.util
import io
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from .bytecode import NAMESPACES

_MAIN_TESTS = ("__name__ == '__main__'", "'__main__' == __name__")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Imported(NamedTuple):
    module: str
    name: str  # in that module. Empty if it is the module itself that is imported
    alias: str  # by which the importing module knows it


class _Cut(NamedTuple):
    first: ast.stmt | ast.expr
    last: ast.stmt | ast.expr
    replacement: str  # it ends in an open bracket, which keeps the later lines where they were


class Source:
    def __init__(self, text: str, tree: ast.Module, package: str, idle_methods: set[str]) -> None:
        """`idle_methods` are the dotted names of those that never run again."""
        self.names: set[str] = set()  # that it may look up in a module
        self.imports: list[Imported] = []
        self.is_dynamic = False  # it makes such a name at run time
        self._text = text
        self._tree = tree
        self._package = package
        self._idle = list(_idle_blocks(tree, idle_methods))
        skipped = {statement for block in self._idle for statement in block}
        pending: list[ast.AST] = [tree]
        while pending:
            node = pending.pop()
            self._read(node)
            pending += [each for each in ast.iter_child_nodes(node) if each not in skipped]

    def named_strings(self) -> Iterator[tuple[str, str]]:
        """Each literal string that is given a name, with that name."""
        for node in ast.walk(self._tree):
            for name, value in _named_parts(node):
                if isinstance(value, ast.Call) and len(value.args) == 2:
                    value = value.args[1]  # as in `os.environ.get("TOKEN", "...")`
                if isinstance(value, ast.Constant) and isinstance(value.value, str):
                    yield name, value.value

    def pruned(self, used: set[str] | None) -> str:
        """Without its comments, its idle code, and the constants that are not among `used`."""
        cuts = [_Cut(block[0], block[-1], "raise NotImplementedError(") for block in self._idle]
        for statement in self._tree.body if used is not None else ():
            if value := _unused_literal(statement, used or set()):
                cuts.append(_Cut(value, value, "(..."))
        lines = [line.encode() for line in _without_comments(self._text)]
        for first, last, replacement in sorted(cuts, key=_position, reverse=True):
            start = first.lineno - 1
            end = (last.end_lineno or 0) - 1
            before = lines[start][: first.col_offset] + replacement.encode()
            after = b")" + lines[end][last.end_col_offset :]
            lines[start : end + 1] = (before + b"\n" * (end - start) + after).split(b"\n")
        return b"\n".join(lines).decode()

    def _read(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            self.names.add(node.id)
            self.is_dynamic |= node.id in NAMESPACES
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self.names.add(node.target.id)
        elif isinstance(node, ast.Attribute) and not _is_name(node.value, "self"):
            self.names.add(node.attr)
        elif isinstance(node, ast.Call) and _is_name(node.func, "getattr") and len(node.args) > 1:
            owner, name = node.args[:2]
            if isinstance(name, ast.Constant):
                self.names.add(str(name.value))
            else:
                self.is_dynamic |= not _is_name(owner, "self")
        elif isinstance(node, ast.Import):
            for each in node.names:
                self.imports.append(Imported(each.name, "", each.asname or each.name.split(".")[0]))
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                relative = "." * node.level + (node.module or "")
                module = importlib.util.resolve_name(relative, self._package)
                for each in node.names:
                    self.imports.append(Imported(module, each.name, each.asname or each.name))


def _idle_blocks(tree: ast.Module, idle_methods: set[str]) -> Iterator[list[ast.stmt]]:
    running = []
    for statement in tree.body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) in _MAIN_TESTS:
            yield _undecorated(statement.body)
        elif not isinstance(statement, (ast.ClassDef, *_FUNCTIONS)):
            running.append(statement)
    # A module that calls its own code as it is imported may make an env then.
    defined = {each.name for each in tree.body if isinstance(each, (ast.ClassDef, *_FUNCTIONS))}
    nodes = (node for statement in running for node in ast.walk(statement))
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    if called & defined or any(name.endswith("make") for name in called):
        return
    for cls in (each for each in tree.body if isinstance(each, ast.ClassDef)):
        for member in cls.body:
            if isinstance(member, _FUNCTIONS) and f"{cls.name}.{member.name}" in idle_methods:
                yield _undecorated(member.body)


def _undecorated(block: list[ast.stmt]) -> list[ast.stmt]:
    """A cut starts at a statement's own position, which a decorator stands before."""
    first = block[0]
    if decorators := getattr(first, "decorator_list", None):
        first.lineno = decorators[0].lineno
    return block


def _unused_literal(statement: ast.stmt, used: set[str]) -> ast.expr | None:
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return None
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    for target in targets:
        if not isinstance(target, ast.Name) or target.id in used or target.id.startswith("__"):
            return None
    try:
        ast.literal_eval(statement.value)
    except (ValueError, TypeError):
        return None
    return statement.value


def _named_parts(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(node, ast.Assign):
        yield from ((_last_name(target), node.value) for target in node.targets)
    elif isinstance(node, ast.AnnAssign) and node.value:
        yield _last_name(node.target), node.value
    elif isinstance(node, ast.keyword) and node.arg:
        yield node.arg, node.value
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant):
                yield str(key.value), value
    elif isinstance(node, ast.arguments):
        defaults = [*zip(node.args[::-1], node.defaults[::-1], strict=False)]
        optional = zip(node.kwonlyargs, node.kw_defaults, strict=True)
        yield from ((each.arg, value) for each, value in (*defaults, *optional) if value)


def _last_name(target: ast.expr) -> str:
    if isinstance(target, ast.Subscript) and isinstance(target.slice, ast.Constant):
        return str(target.slice.value)
    return target.attr if isinstance(target, ast.Attribute) else ast.unparse(target)


def _without_comments(text: str) -> list[str]:
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column]
    return lines


def _position(cut: _Cut) -> tuple[int, int]:
    return cut.first.lineno, cut.first.col_offset


def _is_name(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name
