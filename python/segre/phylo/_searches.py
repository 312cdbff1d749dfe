"""Each method with its settings checked, ready to run on the data or on a reweighting of them."""

from dataclasses import dataclass
from typing import TypeAlias

from segre._core.runtime import runtime
from segre._native import phylo as native
from segre.graphs import Tree
from segre.phylo._eriksson import eriksson_tree
from segre.phylo._outgroups import rooted
from segre.phylo._rows import all_rows, as_sites, distinct_rows
from segre.phylo._species import Grouping
from segre.phylo.assembly import finish_assembly
from segre.phylo.likelihood import markov_tree
from segre.phylo.paralinear import paralinear_tree
from segre.phylo.patterns import PatternCounts
from segre.phylo.quartets import MethodChoice
from segre.phylo.results import QuartetCensus, TreeResult


@dataclass(frozen=True)
class MarkovSearch:
    given: Tree | None
    is_fixed: bool

    def run(self, counts: PatternCounts, outgroup: list[str], seed: int) -> TreeResult:
        rows = (all_rows if self.is_fixed else distinct_rows)(as_sites(counts))
        tree, fit, undecided = markov_tree(rows, self.given, self.is_fixed, seed)
        return TreeResult(
            rooted(tree, outgroup, rows.empty),
            "markov",
            undecided_edges=undecided,
            unplaced=rows.empty,
            fit=fit,
            identical=rows.identical,
        )


@dataclass(frozen=True)
class ParalinearSearch:
    def run(self, counts: PatternCounts, outgroup: list[str], seed: int) -> TreeResult:
        rows = distinct_rows(as_sites(counts))
        tree, undecided = paralinear_tree(rows)
        return TreeResult(
            rooted(tree, outgroup, rows.empty),
            "paralinear",
            undecided_edges=undecided,
            unplaced=rows.empty,
            identical=rows.identical,
        )


@dataclass(frozen=True)
class ErikssonSearch:
    rank: int

    def run(self, counts: PatternCounts, outgroup: list[str], seed: int) -> TreeResult:
        tree, undecided = eriksson_tree(counts, self.rank, outgroup)
        return TreeResult(tree, "eriksson", self.rank, undecided_edges=undecided)


@dataclass(frozen=True)
class QuartetSearch:
    choice: MethodChoice
    tips: Grouping
    allowance: int | str

    def run(self, counts: PatternCounts, outgroup: list[str], seed: int) -> TreeResult:
        found, how, census = native.quartet_tree(
            runtime(), counts._native(), self.choice, self.tips.members, self.allowance, seed
        )
        assembly = finish_assembly(found, self.tips.names, outgroup)
        return TreeResult(
            assembly.tree,
            self.choice.name,
            self.choice.rank,
            quartet_weight=assembly.weight,
            quartets=QuartetCensus(how, self.tips.n_quartets, *census),
            optimal=assembly.optimal,
            undecided_edges=assembly.undecided_edges,
            unplaced=assembly.unplaced,
            omitted_samples=self.tips.omitted,
            absent_samples=self.tips.absent,
        )


Search: TypeAlias = MarkovSearch | ParalinearSearch | ErikssonSearch | QuartetSearch
