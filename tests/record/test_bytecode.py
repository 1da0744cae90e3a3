"""Each version of Python has its own bytecode."""

import argparse
import dis
import inspect

from wandb_gym_bridge._record.capture.state import bytecode
from wandb_gym_bridge._record.capture.state.instructions import instructions_of


def test_it_is_decoded_as_by_dis():
    wanted = {*dis.hasname, *dis.haslocal, *dis.hasfree, dis.opmap["LOAD_CONST"]}
    module = compile(inspect.getsource(argparse), "argparse", "exec")
    for code in bytecode._with_inner(module):
        ours = [tuple(each) for each in instructions_of(code) if dis.opmap[each.opname] in wanted]
        assert ours == [
            (e.opname, e.argval) for e in dis.get_instructions(code) if e.opcode in wanted
        ]


def test_globals_are_told_from_attributes():
    class Env:
        def render(self):
            from .game import WIND

            cells = [self.agent + each for each in argparse.rules.SPEED]
            return super().render(), getattr(self, "key", None), cells, WIND

    names = bytecode.names_in(Env.render.__code__)
    assert names.globals == {("argparse", "rules", "SPEED"), ("super",), ("getattr",)}
    assert {"agent", "key", "render"} <= names.attributes
    assert names.imports == {(".game", ("WIND",))}
    assert not (names.is_dynamic or names.passes_self)


def test_names_that_are_made_up_and_an_env_that_is_passed_on():
    assert bytecode.names_in((lambda self: getattr(self, f"a{self.n}")).__code__).is_dynamic
    assert bytecode.names_in((lambda self: getattr(self, "a" + self.n)).__code__).is_dynamic
    assert bytecode.names_in((lambda self, n: print(self, n)).__code__).passes_self
    assert not bytecode.names_in((lambda self, n: print(n, self.n)).__code__).passes_self


def test_a_token_is_found_with_its_name():
    code = (lambda: print(end="", token="0123456789abcdef")).__code__
    assert ("token", "0123456789abcdef") in bytecode.named_strings(code)
