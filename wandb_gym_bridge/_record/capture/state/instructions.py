"""Decodes bytecode. `dis` is slower, and for a large env would pass the limit on a step."""

import dis
import sys
from types import CodeType
from typing import Any, NamedTuple

_FILLERS = ("CACHE", "NOP", "PRECALL", "PUSH_NULL")
_NAMES = frozenset(dis.hasname)
_CONSTANTS = frozenset(dis.hasconst)
_LOCALS = frozenset(dis.haslocal)
_CELLS = frozenset(dis.hasfree)
# The low bits of these instructions' arguments are flags.
_FLAG_BITS = {"LOAD_SUPER_ATTR": 2}
if sys.version_info >= (3, 11):
    _FLAG_BITS["LOAD_GLOBAL"] = 1
if sys.version_info >= (3, 12):
    _FLAG_BITS["LOAD_ATTR"] = 1


class Instruction(NamedTuple):
    opname: str
    argval: Any  # a name, a constant, a pair of locals' names, or else the argument itself


def instructions_of(code: CodeType) -> list[Instruction]:
    """As `dis.get_instructions` gives them, without those that do nothing of note."""
    more_cells = [name for name in code.co_cellvars if name not in code.co_varnames]
    variables = (*code.co_varnames, *more_cells, *code.co_freevars)
    cells = variables if sys.version_info >= (3, 11) else code.co_cellvars + code.co_freevars
    found = []
    high_bits = 0
    for opcode, low_bits in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        name = dis.opname[opcode]
        if name in _FILLERS:
            continue
        argument = high_bits | low_bits
        high_bits = 0
        value: Any = argument
        if opcode == dis.EXTENDED_ARG:
            high_bits = argument << 8
            continue
        if opcode in _NAMES:
            value = code.co_names[argument >> _FLAG_BITS.get(name, 0)]
        elif opcode in _CONSTANTS:
            value = code.co_consts[argument]
        elif name.count("_FAST") == 2:  # Python 3.13 joins two in one
            value = variables[argument >> 4], variables[argument & 15]
        elif opcode in _LOCALS:
            value = variables[argument]
        elif opcode in _CELLS:
            value = cells[argument]
        found.append(Instruction(name, value))
    return found
