"""The manual's examples run, its commands exist, its links lead somewhere, and it builds as an offline site."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.test_docstrings import PUBLIC
from uncrumple import _cli

ROOT = Path(__file__).parent.parent
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {page.relative_to(ROOT).as_posix(): page for page in MANUAL}


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning:uncrumple.*")
@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_python_examples_run_in_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples.py").write_text("\n".join(blocks(name, "python")), encoding="utf-8")
    runpy.run_path("examples.py")


@pytest.mark.slow
def test_tutorial_commands_run_and_give_its_verdict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/tutorial.md", "python")[0], {})
    results = [CliRunner().invoke(_cli.main, shlex.split(line)[1:]) for line in blocks("docs/tutorial.md", "sh")]
    assert [result.exit_code for result in results] == [0, 0, 0]
    headline = blocks("docs/tutorial.md", "text")[0].split("\n\n")[0]
    assert headline in results[1].output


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


def test_menu_lists_every_page():
    assert set(re.findall(r"^ +- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"), re.M)) == set(PAGES)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built with warnings, such as a broken link or anchor, as errors. Zensical writes only beside its settings."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("mkdocs.yml", "README.md", "CHANGELOG.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for name in ("docs", "src"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    return folder / "site"


@pytest.mark.slow
def test_site_describes_every_public_name(site):
    pages = "".join(page.read_text(encoding="utf-8") for page in site.glob("docs/api/*.html"))
    headings = set(re.findall(r'<h\d id="([\w.]+)"', pages))
    assert set(PUBLIC) - headings == {"uncrumple.diagnose"}  # it stands once, as uncrumple.metrics.diagnose


@pytest.mark.slow
def test_site_is_searched_from_disk_with_no_network(site):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("There is no Chromium on PATH.")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page(offline=True)
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((site / "docs/benchmarks/index.html").as_uri())
        page.get_by_role("button", name="Search").first.click()
        box = page.get_by_role("combobox", name="Search")
        box.press_sequentially("dihedral")
        result = page.get_by_role("option").filter(has_text="Molecular simulations").first
        result.wait_for()
        assert box.input_value() == "dihedral"
        result.click()
        page.get_by_role("heading", name="Molecular simulations").wait_for()
    assert [url for url in asked if not url.startswith(("file:", "data:"))] == []
