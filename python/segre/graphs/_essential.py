"""Essential graphs, which stand for classes of Markov equivalent DAGs."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Self

from segre._core.arguments import check_flags
from segre._core.errors import InputError
from segre.graphs._graph import Edge, Edges, Graph, Node, Pair
from segre.graphs._notation import DIRECTED, UNDIRECTED, quote
from segre.graphs._orientation import Triple, orient

if TYPE_CHECKING:
    from segre.graphs._directed import DAG


class EssentialGraph(Graph):
    """The skeleton of a class of DAGs, with an edge directed where they all agree (a CPDAG).

    `DAG.essential_graph` and `pc_algorithm` make them. One written out, as
    ``EssentialGraph("a -> c <- b; d -- e")``, is taken as it stands.
    """

    __module__ = "segre.graphs"
    _KINDS = (DIRECTED, UNDIRECTED)
    _conflicts: tuple[Pair, ...] = ()

    def __init__(
        self,
        directed_edges: str | Edges = (),
        undirected_edges: Edges = (),
        *,
        nodes: Iterable[Node] | None = None,
    ) -> None:
        self._build({DIRECTED: directed_edges, UNDIRECTED: undirected_edges}, nodes)
        self._require_acyclic("an essential graph")
        for a, b in self._pairs[DIRECTED]:
            if b in self._undirected[a]:
                ends = " and ".join(map(quote, self._named([a, b])))
                raise InputError(f"{ends} are joined by both -> and --; keep one")

    @classmethod
    def _from_colliders(
        cls,
        nodes: tuple[Node, ...],
        adjacent: Sequence[set[int]],
        colliders: Iterable[Triple],
        undecided: Container[Triple] = (),
    ) -> Self:
        directed, conflicts = orient(adjacent, colliders, undecided)
        if not cls._of(nodes, {DIRECTED: directed})._is_acyclic():
            import networkx as nx

            knots = nx.strongly_connected_components(nx.DiGraph(directed))
            knot_of = {node: number for number, knot in enumerate(knots) for node in knot}
            conflicts |= {(a, b) for a, b in directed if knot_of[a] == knot_of[b]}
            directed -= conflicts
        both_ways = directed | {(b, a) for a, b in directed}
        rest = {(a, b) for a, near in enumerate(adjacent) for b in near} - both_ways
        graph = cls._of(nodes, {DIRECTED: directed, UNDIRECTED: rest})
        vars(graph).update(_conflicts=tuple(sorted({(min(p), max(p)) for p in conflicts})))
        return graph

    @property
    def directed_edges(self) -> tuple[Edge, ...]:
        """Each (parent, child) that all the DAGs have."""
        return self._edges(DIRECTED)

    @property
    def undirected_edges(self) -> tuple[Edge, ...]:
        """The edges whose direction is undecided."""
        return self._edges(UNDIRECTED)

    @property
    def conflicts(self) -> tuple[Edge, ...]:
        """The undirected edges that tests would have pointed both ways, or round a cycle."""
        return tuple((self.nodes[a], self.nodes[b]) for a, b in self._conflicts)

    def dag(self, *, strict: bool = True) -> "DAG":
        """One DAG of the class, by Dor and Tarsi's algorithm.

        A graph learnt from samples may have none: every way to direct its edges makes a new
        collider. That is an `InputError`, unless `strict` is false.
        """
        from segre.graphs._directed import DAG

        check_flags(strict=strict)
        adjacent = [set(near) for near in self._adjacent]
        edges, left = [*self._pairs[DIRECTED]], dict.fromkeys(reversed(range(len(self))))

        def is_simple(node: int) -> bool:
            """Whether pointing its undirected edges at it makes no new collider."""
            pairs, loose = combinations(adjacent[node], 2), self._undirected[node]
            return all(b in adjacent[a] for a, b in pairs if a in loose or b in loose)

        def sinks() -> Iterable[int]:
            return (node for node in left if adjacent[node].isdisjoint(self._children[node]))

        while left:
            last = next(filter(is_simple, sinks()), None)
            if last is None:
                last = next(iter(sinks()))
                if strict:
                    raise InputError(
                        f"no DAG has just these colliders, as at {self.nodes[last]!r}; "
                        "use dag(strict=False) for one with more"
                    )
            del left[last]
            for other in adjacent[last]:
                edges.append((other, last))
                adjacent[other].remove(last)
        return DAG._of(self.nodes, {DIRECTED: edges})

    @cached_property
    def _member(self) -> "DAG":
        return self.dag()

    def _for_separation(self) -> Graph:
        return self._member
