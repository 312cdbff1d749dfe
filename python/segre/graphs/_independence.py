"""Statements of conditional independence, and the outcome of testing one."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from segre._core.stored import Stored
from segre.graphs._notation import quote


class Independence(NamedTuple):
    """The variables `a` are independent of `b`, given those of `given`."""

    a: tuple[Hashable, ...]
    b: tuple[Hashable, ...]
    given: tuple[Hashable, ...]

    def __repr__(self) -> str:
        a, b, given = (
            quote(nodes[0]) if len(nodes) == 1 else "{" + " ".join(map(quote, nodes)) + "}"
            for nodes in self
        )
        return f"{a} ⫫ {b}" + f" | {given}" * bool(self.given)


Independence.__module__ = "segre.graphs"


@dataclass(frozen=True)
class IndependenceTest(Stored):
    """A test of conditional independence. A small `pvalue` is evidence of dependence."""

    __module__ = "segre.graphs"

    statistic: float
    degrees_of_freedom: int
    pvalue: float
