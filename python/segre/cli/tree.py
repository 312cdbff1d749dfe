"""`segre tree`."""

import json
import time
from contextlib import nullcontext
from dataclasses import asdict
from typing import Literal

import click

from segre import __version__
from segre.cli import _options as options
from segre.cli._job import concerning, job, say
from segre.cli._output import counted, output, refuse_overwriting
from segre.phylo import Alignment, TreeResult, count_patterns, infer_tree
from segre.phylo.inference import TREE_METHODS
from segre.phylo.quartets import QUARTET_METHODS

REPORT_VERSION = 1
Allowance = int | Literal["all", "auto"]


def _allowance(context: click.Context, option: click.Parameter, text: str) -> int | str:
    if text.lower() in ("all", "auto"):
        return text.lower()
    if not text.isdecimal() or int(text) == 0:
        raise click.BadParameter(f"{text!r} is not 'all', 'auto' or a positive whole number")
    return int(text)


@click.command()
@options.alignment
@options.species
@click.option(
    "--outgroup",
    metavar="NAMES",
    multiple=True,
    help="Root on this leaf, or these separated by commas.  [default: unrooted]",
)
@click.option(
    "--method",
    type=click.Choice(TREE_METHODS, case_sensitive=False),
    help="A score of quartets, or eriksson, which joins clusters by their split scores, at rank 4 "
    "for DNA.  [default: svdquartets]",
)
@options.rank
@options.classes
@click.option(
    "--quartets",
    metavar="all|auto|N",
    default="auto",
    show_default=True,
    callback=_allowance,
    help="The most quartets to score. 'auto' takes all while that is cheap, and then chooses them "
    "around the edges of the tree.",
)
@options.threads
@options.seed
@options.output
@click.option(
    "--json",
    "report_path",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, readable=False),
    help="Also write the settings, the tree and its quartet weight as JSON.",
)
def tree(
    source: options.Source,
    species: str | None,
    outgroup: tuple[str, ...],
    method: str | None,
    rank: int | None,
    n_classes: int | None,
    quartets: Allowance,
    threads: int | None,
    seed: int,
    destination: str | None,
    report_path: str | None,
) -> None:
    """Infer a tree and print it as Newick.

    ALIGNMENT is FASTA, PHYLIP or NEXUS, plain or gzip. The number on each inner edge is the share
    of its quartets that agree with it. An edge that the data leave undecided is collapsed.

    \b
    Examples:
      segre tree genes.fasta --outgroup Lemur_catta
      segre tree snps.nex --species map.txt -o species.nwk --json run.json
    """
    if species and method and method not in QUARTET_METHODS:
        remedy = f"use --method {' or '.join(QUARTET_METHODS)}"
        raise click.UsageError(f"--method {method} takes no --species; {remedy}")
    refuse_overwriting([*source.paths, species], [destination, report_path])
    started = time.perf_counter()
    with (
        job(threads),
        output(destination) as tree_file,
        output(report_path) if report_path else nullcontext() as report_file,
    ):
        data = options.load_alignment(source)
        groups = options.load_species(species, data)
        rooting = options.split_names(outgroup, {*data.names, *(groups or {}).values()})
        with concerning(source.name, species):
            result = infer_tree(
                data,
                method=method,
                species=groups,
                outgroup=rooting,
                rank=rank,
                n_classes=n_classes,
                quartets=quartets,
                rng=seed,
            )
        seconds = time.perf_counter() - started
        if result.quartets is None:
            say(options.describe(data), *_joining_summary(result, data, seconds))
        else:
            say(options.describe(data), *_summary(result, species is not None, seconds))
        # Standard output holds one document.
        if report_path != "-" or destination not in (None, "-"):
            print(result.tree.to_newick(), file=tree_file, flush=True)
        if report_file:
            settings: dict[str, object] = {
                "alignment": source.name,
                "species": species,
                "outgroup": rooting,
                "method": result.method,
                "rank": result.rank,
                "quartets": quartets,
            }
            print(json.dumps(_report(data, result, settings, seed), indent=2), file=report_file)


def _summary(result: TreeResult, of_species: bool, seconds: float) -> list[str]:
    census, weight = result.quartets, result.quartet_weight
    assert census is not None
    assert weight is not None
    leaves = f"{len(result.tree.leaves)} {'species' if of_species else 'taxa'}"
    scored = {
        "all": f"all {counted(census.scored, 'quartet')}",
        "sampled": f"{census.scored:,} of {census.possible:,} quartets, with random samples",
        "adaptive": f"{census.scored:,} of {census.possible:,} quartets, chosen around the edges",
    }[census.choice]
    lines = options.describe_leftovers(result.omitted_samples, result.absent_samples)
    lines.append(f"{result.method} at rank {result.rank}: {leaves}, {scored}, {seconds:.2f} s")
    if sum(weight):
        parts = [f"{weight.compatible:.10g} compatible ({weight.compatible / sum(weight):.1%})"]
        parts.append(f"{weight.incompatible:.10g} incompatible")
        parts += [f"{weight.unresolved:.10g} unresolved"] * (weight.unresolved > 0)
        lines.append(
            f"Quartet weight: {', '.join(parts)}{'; no tree does better' * result.optimal}"
        )
    undecided = {
        f"{counted(census.without_sites, 'quartet')} with no usable site": census.without_sites,
        f"{counted(census.tied, 'quartet')} with three equal scores": census.tied,
        f"{counted(result.undecided_edges, 'edge')}, collapsed": result.undecided_edges,
    }
    if any(undecided.values()):
        lines.append(f"Undecided: {'; '.join(text for text, n in undecided.items() if n)}")
    if result.unplaced:
        names = ", ".join(result.unplaced)
        lines.append(f"Undecided, and shown at the base, as no quartet places them: {names}")
    return lines


def _joining_summary(result: TreeResult, data: Alignment, seconds: float) -> list[str]:
    lines = [f"{result.method} at rank {result.rank}: {data.n_taxa} taxa, {seconds:.2f} s"]
    if dropped := count_patterns(data).dropped_sites:
        lines.append(f"Dropped: {counted(dropped, 'site')} with a gap or a missing state")
    if result.undecided_edges:
        lines.append(f"Undecided: {counted(result.undecided_edges, 'edge')}, collapsed")
    return lines


def _report(
    data: Alignment, result: TreeResult, settings: dict[str, object], seed: int
) -> dict[str, object]:
    weight, census = result.quartet_weight, result.quartets
    return {
        "format_version": REPORT_VERSION,
        "segre_version": __version__,
        "settings": settings,
        "seed": seed,
        "data": {
            "alphabet": data.alphabet,
            "sequences": data.n_taxa,
            "sites": data.n_sites,
            "patterns": len(count_patterns(data).counts),
            "omitted_samples": result.omitted_samples,
            "absent_samples": result.absent_samples,
        },
        "tree": result.tree.to_newick(),
        "quartet_weight": None if weight is None else weight._asdict(),
        "quartets": None if census is None else asdict(census),
        "optimal": result.optimal,
        "undecided_edges": result.undecided_edges,
        "unplaced": result.unplaced,
    }
