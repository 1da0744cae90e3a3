"""How the numbers in `info` make up a return."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

CONSTANT = "constant"  # the term for what each step pays beyond the numbers in `info`
OTHER_TERM = "other"  # for what the terms leave unexplained, such as a bonus or a clip
TOLERANCE = 1e-5  # of the terms' size. Envs add them up in float32


class Term(NamedTuple):
    source: str  # the name of its number in `info`
    name: str  # as it is shown. Several agents' numbers make one term
    weight: float


class Formula(NamedTuple):
    terms: tuple[Term, ...] = ()
    constant: float = 0.0  # at each step
    of_wrappers: tuple[Term, ...] = ()  # which are in the agent's return alone

    @property
    def text(self) -> str:
        """As a row holds it."""
        return msgspec.json.encode(self).decode() if self.terms or self.of_wrappers else ""

    @property
    def sources(self) -> set[str]:
        return {term.source for term in (*self.terms, *self.of_wrappers)}

    @property
    def weights(self) -> dict[str, float]:
        """Of the terms that have only one, where that is not 1."""
        found: dict[str, set[float]] = {}
        for term in (*self.terms, *self.of_wrappers):
            found.setdefault(term.name, set()).add(term.weight)
        return {name: min(each) for name, each in found.items() if len(each) == 1 and each != {1}}

    def split(self, total: Any, sums: Mapping[str, Any], steps: Any) -> dict[str, Any]:
        """The terms of a return, or of a column of returns. `other` is 0 where they fit."""
        if not (self.terms or self.of_wrappers):
            return {}
        parts: dict[str, Any] = {}
        for term in self.terms:
            parts[term.name] = parts.get(term.name, 0.0) + term.weight * sums.get(term.source, 0.0)
        if self.constant:
            parts[CONSTANT] = parts.get(CONSTANT, 0.0) + self.constant * steps
        unexplained = total - sum(parts.values())
        size = sum(map(abs, parts.values())) + abs(total)
        is_real = abs(unexplained) > TOLERANCE * size + 1e-9
        parts[OTHER_TERM] = parts.get(OTHER_TERM, 0.0) + unexplained * is_real
        for term in self.of_wrappers:
            parts[term.name] = parts.get(term.name, 0.0) + term.weight * sums.get(term.source, 0.0)
        return parts


_decoder = msgspec.json.Decoder(Formula)  # made now, as that imports modules


@functools.lru_cache(maxsize=1024)
def formula_in(text: str) -> Formula:
    """Raises `msgspec.DecodeError` if it is no formula."""
    return _decoder.decode(text) if text else Formula()
