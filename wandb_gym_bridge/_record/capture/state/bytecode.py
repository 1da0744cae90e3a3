"""Reads which globals, attributes and modules a function's code names."""

import functools
import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from .instructions import Instruction, instructions_of

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_ATTRIBUTE_USES = (*_ATTRIBUTE_LOADS, "STORE_ATTR", "DELETE_ATTR")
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
    steps = instructions_of(code) if tokens else []
    found = []
    for index, step in enumerate(steps):
        if step.opname == "LOAD_CONST" and isinstance(step.argval, str) and step.argval in tokens:
            for near in steps[max(0, index - 1) : index + _STEPS_TO_A_NAME]:
                if near.opname.startswith(("STORE_", "KW_NAMES", "LOAD_CONST")):
                    found += [(name, step.argval) for name in _words_in([near.argval])]
    return found


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if inspect.iscode(constant):
            yield from _with_inner(constant)


def _read(code: CodeType, first_argument: str, names: Names) -> None:
    steps = instructions_of(code)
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
        elif _loads(step, first_argument, code):
            names.passes_self |= _is_passed_on(steps, index, first_argument)
    names.attributes.update(_words_in(code.co_consts))


def _attributes_from(steps: Sequence[Instruction], index: int) -> list[str]:
    found = []
    while index < len(steps) and steps[index].opname in _ATTRIBUTE_LOADS:
        found.append(steps[index].argval)
        index += 1
    return found


def _has_constant_name(steps: Sequence[Instruction], index: int) -> bool:
    """Whether the `getattr` at `index` is as plain as `getattr(self.part, "name", None)`."""
    name_index = index + 2 + len(_attributes_from(steps, index + 2))
    following = steps[name_index : name_index + 3]
    if not following or following[0].opname != "LOAD_CONST":
        return False
    return any(step.opname.startswith("CALL") for step in following)


def _loads(step: Instruction, name: str, code: CodeType) -> bool:
    """Whether it loads that variable's value. Python 3.13 loads a cell as if it were a local."""
    if step.argval != name and not (type(step.argval) is tuple and name in step.argval):
        return False
    is_cell = name in code.co_cellvars or name in code.co_freevars
    return step.opname == "LOAD_DEREF" if is_cell else "LOAD_FAST" in step.opname


def _is_passed_on(steps: Sequence[Instruction], index: int, name: str) -> bool:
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
