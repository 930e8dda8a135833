"""The pages that a new user starts from run, and print what they show."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_a_page_prints_what_it_shows(page, tmp_path, capsys):
    blocks = re.findall(r"```(python|console)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    script = tmp_path / "page.py"
    script.write_text("".join(text for kind, text in blocks if kind == "python"))
    runpy.run_path(str(script))
    printed = capsys.readouterr().out

    def words(text):  # Figures and places depend on the version of JAX.
        return " ".join(re.findall(r"[a-zA-Z]{2,}", re.sub(r"\S*\.py\b", "", text)))

    shown = [text for kind, text in blocks if kind == "console" and not text.startswith("$")]
    assert shown
    for line in "".join(shown).splitlines():
        assert words(line) in words(printed)
