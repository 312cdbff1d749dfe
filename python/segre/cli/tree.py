"""`segre tree`."""

import json
import time
from contextlib import nullcontext
from typing import Literal

import click

from segre import plot
from segre.cli import _options as options
from segre.cli._job import concerning, job, say
from segre.cli._output import output, refuse_overwriting
from segre.cli._tree_report import report
from segre.cli._tree_summary import drawing, summary
from segre.phylo import Tree, infer_tree, read_tree
from segre.phylo.inference import METHODS_TAKING, TREE_METHODS

_TREES = {"start", "fixed"}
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
    help="markov searches by likelihood, paralinear joins by distances, and eriksson by split "
    "scores; the others score quartets.  [default: markov, or svdquartets for a species map or a "
    "VCF]",
)
@click.option("--start", metavar="TREE", type=options.INPUT, help="Refine this tree.")
@click.option(
    "--fixed",
    metavar="TREE",
    type=options.INPUT,
    help="Keep this tree, and only fit its lengths and support.",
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
@options.plot("the tree")
@click.option(
    "--json",
    "report_path",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, readable=False),
    help="Also write the settings, the tree and its scores as JSON.",
)
def tree(
    source: options.Source,
    species: str | None,
    outgroup: tuple[str, ...],
    method: str | None,
    start: str | None,
    fixed: str | None,
    rank: int | None,
    n_classes: int | None,
    quartets: Allowance,
    threads: int | None,
    seed: int,
    destination: str | None,
    picture: str | None,
    report_path: str | None,
) -> None:
    """Infer a tree and print it as Newick.

    ALIGNMENT is FASTA, PHYLIP, NEXUS, Clustal, Stockholm or VCF, plain or gzip. Several files, or
    a folder, are joined by name as loci.

    With markov, branch lengths are substitutions per site, and the number on an inner edge is the
    share of resampled sites in which it beats its two alternatives. With a quartet method, it is
    the share of the edge's quartets that agree with it.

    \b
    Examples:
      segre tree genes.fasta --outgroup Lemur_catta
      segre tree snps.nex --species map.txt -o species.nwk --json run.json
    """
    given = {"species": species, "start": start, "fixed": fixed, "rank": rank}
    given |= {"n_classes": n_classes, "quartets": None if quartets == "auto" else quartets}
    _check_together(method, [name for name, value in given.items() if value is not None])
    refuse_overwriting([*source.paths, species, start, fixed], [destination, report_path, picture])
    started = time.perf_counter()
    with (
        job(threads),
        output(destination) as tree_file,
        output(report_path) if report_path else nullcontext() as report_file,
    ):
        data = options.load_alignment(source)
        groups = options.load_species(species, data)
        rooting = options.split_names(outgroup, {*data.names, *(groups or {}).values()})
        start_tree, fixed_tree = _load_tree(start), _load_tree(fixed)
        with concerning(source.name, species, start, fixed):
            result = infer_tree(
                data,
                method=method,
                species=groups,
                outgroup=rooting,
                start=start_tree,
                fixed=fixed_tree,
                rank=rank,
                n_classes=n_classes,
                quartets=quartets,
                rng=seed,
            )
        seconds = time.perf_counter() - started
        say(options.describe(data), *drawing(result.tree))
        say(*summary(result, data, species is not None, seconds))
        # Standard output holds one document.
        if report_path != "-" or destination not in (None, "-"):
            print(result.tree.to_newick(), file=tree_file, flush=True)
        if report_file:
            settings: dict[str, object] = {
                "alignment": source.name,
                "species": species,
                "outgroup": rooting,
                "method": result.method,
                "start": start,
                "fixed": fixed,
                "rank": result.rank,
                "quartets": quartets,
            }
            print(json.dumps(report(data, result, settings, seed), indent=2), file=report_file)
    # Last, so that a tree too large to draw is not lost.
    if picture:
        with job():
            plot.save(plot.tree(result.tree), picture)


def _check_together(method: str | None, settings: list[str]) -> None:
    """Before any file is read."""
    flags = {name: f"--{name.removeprefix('n_')}" for name in settings}
    for name, flag in flags.items():
        takers = METHODS_TAKING[name]
        if method and method not in takers:
            remedy = f"use --method {' or '.join(takers)}"
            raise click.UsageError(f"--method {method} takes no {flag}; {remedy}")
        if set(takers).isdisjoint(METHODS_TAKING[settings[0]]) or {name, settings[0]} == _TREES:
            raise click.UsageError(f"{flags[settings[0]]} and {flag} do not go together")


def _load_tree(path: str | None) -> Tree | None:
    return None if path is None else read_tree(options.opened(path))
