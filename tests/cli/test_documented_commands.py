import doctest
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = re.findall(
    r"^\$ segre (.*)\n((?:[^$`].*\n)*)",
    "".join(page.read_text(encoding="utf-8") for page in PAGES),
    re.MULTILINE,
)


@pytest.mark.parametrize(("words", "printed"), EXAMPLES, ids=[words for words, _ in EXAMPLES])
def test_a_command_in_the_docs_prints_what_they_show(words, printed, segre_command, monkeypatch):
    monkeypatch.chdir(ROOT)
    run = segre_command(*shlex.split(words))
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert run.exit_code == 0
    assert doctest.OutputChecker().check_output(printed, run.stdout, flags), run.stdout[:500]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
