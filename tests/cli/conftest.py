import pytest
from click.testing import CliRunner

from segre.cli import main


@pytest.fixture
def segre_command(tmp_path, monkeypatch):
    """Runs `segre` in an empty folder. An unhandled exception fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
