"""Which files of a folder are alignments, and what their loci are called."""

import os
import re
from collections import Counter
from pathlib import Path

from segre._core.errors import InputError

ENDINGS = {
    "fasta": "fasta fa fas fna faa ffn fsa fst afa mfa a2m",
    "phylip": "phy phylip ph nuc aa",
    "nexus": "nex nexus nxs",
    "clustal": "aln clw clustal",
    "stockholm": "sto stk sth stockholm",
    "vcf": "vcf",
}
TREE_ENDINGS = "nwk newick nw tre tree trees treefile contree ufboot nhx"
_FORMATS = {f".{ending}": name for name, listed in ENDINGS.items() for ending in listed.split()}


def unpacked_name(path: str | os.PathLike[str]) -> Path:
    """The file's name without gzip's ending."""
    return Path(re.sub(r"(?i)(?<=.)\.b?gz$", "", Path(path).name))


def format_by_ending(path: str | os.PathLike[str]) -> str | None:
    return _FORMATS.get(unpacked_name(path).suffix.lower())


def has_tree_ending(path: str | os.PathLike[str]) -> bool:
    return unpacked_name(path).suffix.lower()[1:] in TREE_ENDINGS.split()


def alignment_files(folder: str) -> tuple[list[str], list[str]]:
    """The paths of the files with an alignment's ending, or of all if none has; the others' names.

    Numbers within names sort by value, so that gene2 comes before gene10.
    """
    try:
        paths = [p for p in Path(folder).iterdir() if not (p.name.startswith(".") or p.is_dir())]
    except OSError as error:
        raise InputError(f"{folder}: cannot list this directory: {error.strerror}") from None
    if not paths:
        raise InputError(f"{folder}: this directory has no files; give one that holds alignments")
    paths.sort(key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(20), path.name), path.name))
    if not any(map(format_by_ending, paths)):
        return list(map(str, paths)), []
    others = [path.name for path in paths if not format_by_ending(path)]
    return [str(path) for path in paths if format_by_ending(path)], others


def locus_names(files: list[str]) -> tuple[list[str], list[str]]:
    """Each file's name without its ending, or its path where two would be alike; and warnings."""
    if len(files) == 1:
        return files, []
    places = [file if file == "<stream>" else os.path.realpath(file) for file in files]
    for place, count in Counter(places).items():
        if count > 1 and place != "<stream>":
            raise InputError(f"{files[places.index(place)]} is given {count} times; give it once")
    stems = [unpacked_name(file).stem for file in files]
    uses, names, warnings = Counter(stems), [], []
    seen: dict[tuple[Path, str], str] = {}
    for number, (file, stem) in enumerate(zip(files, stems, strict=True), 1):
        names.append(f"locus{number}" if file == "<stream>" else stem if uses[stem] == 1 else file)
        if (twin := seen.setdefault((Path(file).parent, stem), file)) != file:
            warnings.append(f"{twin} and {file} are both read; if they are one locus, keep one")
    return names, warnings
