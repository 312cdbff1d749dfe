"""Options that several commands share, and what they turn into."""

from collections.abc import Collection, Iterable

import click

from segre._core.runtime import MAX_THREADS
from segre.cli._output import counted
from segre.phylo import Alignment, count_patterns, read_species
from segre.phylo.quartets import QUARTET_METHODS

# The readers check their own files, so that every fault in one gets the same kind of message.
alignment = click.argument("source", metavar="ALIGNMENT", type=click.Path(readable=False))
species = click.option(
    "--species",
    metavar="MAP",
    type=click.Path(readable=False),
    help="Group samples into species, by a file of two columns (sample, species) or a NEXUS file "
    "with a taxpartition, which may be the alignment itself.",
)
method = click.option(
    "--method",
    type=click.Choice(QUARTET_METHODS, case_sensitive=False),
    help="How quartets are scored.  [default: svdquartets]",
)
rank = click.option(
    "--rank",
    metavar="N",
    type=click.IntRange(min=0),
    help="The rank of a true split's flattening. For DNA, 10 suits many loci under the coalescent "
    "and 4 suits one gene.  [default for DNA: 10 for svdquartets, 8 for asaq, else 4]",
)
classes = click.option(
    "--classes",
    "n_classes",
    metavar="N",
    type=click.IntRange(min=1),
    help="Allow for a mixture of N classes of sites, such as rates. For DNA this is --rank 4N.",
)
threads = click.option(
    "--threads",
    metavar="N",
    type=click.IntRange(1, MAX_THREADS),
    help="The result is the same on any number.  [default: all cores]",
)
seed = click.option(
    "--seed",
    metavar="N",
    type=click.IntRange(min=0),
    default=0,
    show_default=True,
    help="Seeds every random choice.",
)
output = click.option(
    "-o",
    "--output",
    "destination",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, readable=False),
    help="Write to this file in place of standard output.",
)
taxa = click.option(
    "--taxa", metavar="NAMES", multiple=True, help="Use only these, separated by commas."
)


def split_names(values: Iterable[str], known: Collection[str]) -> list[str]:
    """The names in a repeatable option's comma-separated values. A known name is never split."""
    parts = (part for value in values for part in ([value] if value in known else value.split(",")))
    return [part if part in known else part.strip() for part in parts if part.strip()]


def load_species(path: str | None, data: Alignment) -> dict[str, str] | None:
    return None if path is None else read_species(path, samples=data.names)


def describe(data: Alignment) -> str:
    kind = "DNA" if data.alphabet == "dna" else data.alphabet
    patterns = counted(len(count_patterns(data).counts), "pattern")
    size = f"{counted(data.n_taxa, f'{kind} sequence')}, {counted(data.n_sites, 'site')}"
    return f"{data.source}: {size}, {patterns}"


def describe_leftovers(omitted: Collection[str], absent: Collection[str]) -> list[str]:
    """Lines naming the samples that only the alignment has, and only the map."""
    kinds = {"Left out, not in the map": omitted, "In the map but not the alignment": absent}
    return [f"{kind}: {', '.join(names)}" for kind, names in kinds.items() if names]
