"""MkDocs hooks: the site's home page is the README, and its licence page is LICENSE."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    home = readme.replace("](docs/", "](").replace("](LICENSE)", "](licence.md)")
    licence = "# Licence\n\n" + (ROOT / "LICENSE").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=home))
    files.append(File.generated(config, "licence.md", content=licence))
    return files
