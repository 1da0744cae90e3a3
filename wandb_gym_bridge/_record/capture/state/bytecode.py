"""Reads which globals, attributes and modules a function's code names."""

import dis
import functools
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_ATTRIBUTE_USES = (*_ATTRIBUTE_LOADS, "STORE_ATTR", "DELETE_ATTR")
_FILLERS = ("EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL")
_LOOK_UPS = ("getattr", "hasattr")
_TOKEN = re.compile(r"(?=.*\d)[\w+/=.:@~-]{12,}")
_STEPS_TO_A_NAME = 8
NAMESPACES = frozenset({"globals", "vars", "eval", "exec", "__dict__", "attrgetter"})


class Import(NamedTuple):
    module: str  # with a dot in front for each level, if it is relative
    names: tuple[str, ...]


@dataclass
class Names:
    # Each is a global and the attributes that follow it, such as ("game", "rules", "SPEED").
    globals: set[tuple[str, ...]] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)  # also a string that could be one's name
    imports: set[Import] = field(default_factory=set)
    passes_self: bool = False  # it hands its first argument on, to code that may read anything
    is_dynamic: bool = False  # it makes a name at run time


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """With those of the functions inside it. Do not change the result."""
    names = Names()
    first_argument = code.co_varnames[0] if code.co_argcount else ""
    for part in _with_inner(code):
        _read(part, first_argument, names)
    return names


@functools.lru_cache(maxsize=4096)
def named_strings(code: CodeType) -> list[tuple[str, str]]:
    """Its literals that could be tokens, each with the names that it may be given there."""
    tokens = {each for each in code.co_consts if isinstance(each, str) and _TOKEN.fullmatch(each)}
    steps = list(dis.get_instructions(code)) if tokens else []
    found = []
    for index, step in enumerate(steps):
        if step.opname == "LOAD_CONST" and isinstance(step.argval, str) and step.argval in tokens:
            for near in steps[max(0, index - 1) : index + _STEPS_TO_A_NAME]:
                # Python 3.11 does not resolve the keywords of a call.
                given = code.co_consts[near.arg or 0] if near.opname == "KW_NAMES" else near.argval
                if near.opname.startswith(("STORE_", "KW_NAMES", "LOAD_CONST")):
                    found += [(name, step.argval) for name in _words_in([given])]
    return found


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _with_inner(constant)


def _read(code: CodeType, first_argument: str, names: Names) -> None:
    steps = [each for each in dis.get_instructions(code) if each.opname not in _FILLERS]
    for index, step in enumerate(steps):
        if step.opname in _GLOBAL_LOADS:
            names.globals.add((step.argval, *_attributes_from(steps, index + 1)))
            is_made_up = step.argval in _LOOK_UPS and not _has_constant_name(steps, index)
            names.is_dynamic |= is_made_up or step.argval in NAMESPACES
        elif step.opname in _ATTRIBUTE_LOADS or step.opname == "IMPORT_FROM":
            names.attributes.add(step.argval)
            names.is_dynamic |= step.argval in NAMESPACES
        elif step.opname == "IMPORT_NAME":
            dots = "." * steps[index - 2].argval
            names.imports.add(Import(dots + step.argval, steps[index - 1].argval or ()))
        elif first_argument in _locals_loaded(step, code):
            names.passes_self |= _is_passed_on(steps, index, first_argument)
    names.attributes.update(_words_in(code.co_consts))


def _attributes_from(steps: Sequence[dis.Instruction], index: int) -> list[str]:
    found = []
    while index < len(steps) and steps[index].opname in _ATTRIBUTE_LOADS:
        found.append(steps[index].argval)
        index += 1
    return found


def _has_constant_name(steps: Sequence[dis.Instruction], index: int) -> bool:
    """Whether the `getattr` at `index` is as plain as `getattr(self.part, "name", None)`."""
    name_index = index + 2 + len(_attributes_from(steps, index + 2))
    following = steps[name_index : name_index + 3]
    if not following or following[0].opname != "LOAD_CONST":
        return False
    return any(step.opname.startswith("CALL") for step in following)


def _locals_loaded(step: dis.Instruction, code: CodeType) -> tuple[str, ...]:
    if step.opname == "LOAD_DEREF":
        return (step.argval,)
    if "LOAD_FAST" not in step.opname:
        return ()
    # Python 3.13 joins two steps in one, and loads a closure's cells as if they were locals.
    loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)
    return tuple(name for name in loaded if name not in (*code.co_cellvars, *code.co_freevars))


def _is_passed_on(steps: Sequence[dis.Instruction], index: int, name: str) -> bool:
    loaded = steps[index].argval
    if isinstance(loaded, tuple) and loaded[-1] != name:
        return True
    is_looked_into = index > 0 and steps[index - 1].argval in _LOOK_UPS
    return not is_looked_into and steps[index + 1].opname not in (*_ATTRIBUTE_USES, "RETURN_VALUE")


def _words_in(constants: Any) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            yield from _words_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant
