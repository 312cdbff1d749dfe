import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = {
    page.relative_to(ROOT).as_posix(): found
    for page in PAGES
    if (found := re.findall(r"^\$ segre (.*)\n((?:[^$`].*\n)*)", page.read_text("utf-8"), re.M))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_commands_of_a_page_print_what_it_shows(page, segre_command):
    shutil.copytree(ROOT / "examples", "examples")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for words, printed in EXAMPLES[page]:
        run = segre_command(*shlex.split(words))
        assert run.exit_code == 0, run.stderr
        assert doctest.OutputChecker().check_output(printed, run.stdout, flags), run.stdout[:500]
