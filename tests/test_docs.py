"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from uncrumple import _cli

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_python_examples_run_in_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples.py").write_text("\n".join(blocks(name, "python")), encoding="utf-8")
    runpy.run_path("examples.py")


def test_shell_examples_use_real_commands_and_flags():
    text = "".join(block for name in PAGES for block in blocks(name, "sh"))
    lines = re.findall(r"(?:^|\| )uncrumple (\w.*)", text, re.M)
    assert lines
    for line in lines:
        command, *words = shlex.split(line, comments=True)
        known = {flag for option in _cli.main.commands[command].params for flag in option.opts + option.secondary_opts}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, line


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", PAGES[name].read_text(encoding="utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
