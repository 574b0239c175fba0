"""The manual's examples run, its commands exist, its links lead somewhere, and it builds as an offline site."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docstrings import PUBLIC
from uncrumple import _cli

ROOT = Path(__file__).parent.parent
PAGES = {page.relative_to(ROOT).as_posix(): page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[name].read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.slow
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


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built with warnings as errors. Those include a broken link or anchor, and a page left out of the menu."""
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


@pytest.mark.slow
def test_site_describes_every_public_name(site):
    pages = "".join(page.read_text(encoding="utf-8") for page in site.glob("api/*.html"))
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
        page.goto((site / "benchmarks/index.html").as_uri())
        page.get_by_role("textbox", name="Search").press_sequentially("dihedral")
        page.locator(".md-search-result__link[href*='molecules.html']").first.click()
        page.get_by_role("heading", name="Molecular simulations").wait_for()
    assert [url for url in asked if not url.startswith(("file:", "data:"))] == []
