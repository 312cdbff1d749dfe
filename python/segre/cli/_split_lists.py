"""Splits as users list them: one side a line."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from segre import InputError
from segre.phylo._taxa import TaxonIndex
from segre.phylo.splits import as_side


def read_splits(path: str, names: Sequence[str]) -> list[list[int]]:
    """Empty lines are skipped, as are those that start with a # that starts no name."""
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    index, known, sides = TaxonIndex(names), set(names), []
    for number, line in enumerate(lines, 1):
        place = f"{path}, line {number}"
        listed = listed_names(line, known, place)
        if listed and (listed[0] in known or not listed[0].startswith("#")):
            sides.append(as_side(listed, index, len(names), place))
    if not sides:
        raise InputError(f"{path} lists no split; give the names of one side on each line")
    return sides


def listed_names(line: str, known: Collection[str], place: str) -> list[str]:
    """The names between tabs, commas or spaces. A known or quoted name may hold the last two."""
    if line in known:
        return [line]
    try:
        cells = next(
            csv.reader([line], delimiter="\t" if "\t" in line else ",", skipinitialspace=True)
        )
    except csv.Error as error:
        raise InputError(f"{place}: {error}; give names separated by commas") from None
    stripped = [cell if cell in known else cell.strip() for cell in cells if cell.strip()]
    return stripped[0].split() if len(stripped) == 1 and stripped[0] not in known else stripped


def spell_side(names: Iterable[str]) -> str:
    """The inverse of `listed_names`."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(names)
    return text.getvalue()
