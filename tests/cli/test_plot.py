import csv
import io
import sys
from pathlib import Path

import pytest

NAMES = ["=1+1", "@SUM(A1)", "-2", "+3", "<script>", "$x^2$"]


@pytest.fixture
def run(segre_command):
    Path("t.nwk").write_text("((a:1,b:2)90:1,c:1,'<script>':1);")
    rows = [("ACGTTGCAAC" * 9)[i : i + 60] for i in range(len(NAMES))]
    Path("=x.fa").write_text("".join(map(">{}\n{}\n".format, NAMES, rows)))
    Path("map").write_text("".join(f"{name}\t={name}\n" for name in NAMES))
    return segre_command


def test_a_tree_is_drawn_as_text_without_matplotlib(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    lines = run("plot", "t.nwk", "--outgroup", "b", "--no-lengths").stdout.splitlines()
    assert [line.strip("─│┌└├┤ ") for line in lines] == ["b", "", "c", "90", "<script>", "", "a"]
    refused = run("plot", "t.nwk", "-o", "t.svg")
    assert (refused.exit_code, "pip install matplotlib" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("plot t.nwk -o", "&lt;script&gt;"),
        ("quartets =x.fa --plot", "15 quartets"),
        ("splits =x.fa --split <script>,$x^2$ --window 20 --plot", "&lt;script&gt;, $x^2$"),
    ],
)
def test_pictures_are_written_and_their_paths_checked_first(run, words, shown):
    assert run(*words.split(), "p.svg").exit_code == 0
    assert shown in Path("p.svg").read_text()
    for path in ("p.gif", "absent/p.svg"):
        refused = run(*words.split(), path)
        assert (refused.exit_code, refused.stdout, path in refused.stderr) == (2, "", True)


@pytest.mark.parametrize(
    "words",
    [
        "info =x.fa --species map",
        "quartets =x.fa",
        "quartets =x.fa --species map",
        "splits =x.fa --split =1+1,-2 --split=-2,+3",
    ],
)
def test_no_name_is_a_formula_in_a_table(run, words):
    cells = [
        cell
        for row in csv.reader(io.StringIO(run(*words.split()).stdout), "excel-tab")
        for cell in row
    ]
    assert any("=1+1" in cell for cell in cells)
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
