"""The widget, in Python and in a real JupyterLab."""

import json
import os
import pickle
import secrets
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

from uncrumple import report

pytest.importorskip("anywidget")
pytestmark = pytest.mark.slow

# The left half of the map has the first 30 rows.
START = """
import numpy as np, uncrumple
X = np.random.default_rng(0).normal(size=(60, 2)) + np.outer(np.arange(60) >= 30, [30, 0])
page = uncrumple.report.build(X, X)
first, seen = page.widget(), []
first.observe(lambda change: seen.append(len(change.new)), "selection")
"""
CELLS = [START, "first", "page", "first.selection = np.array([40, 41, 42])"]


@pytest.fixture(scope="module")
def made():
    X = np.random.default_rng(0).normal(size=(30, 2))
    return report.build(X, X)


def test_the_selection_takes_numbers_and_masks_and_refuses_the_rest(made):
    widget = made.widget()
    for given, rows in [
        (np.array([5, 2, 5]), [2, 5]),
        (np.arange(30) > 27, [28, 29]),
        ({4}, [4]),
        (None, []),
        (7, [7]),
    ]:
        widget.selection = given
        assert widget.selection == rows
    for wrong in ([30], [-1], [1.5], ["a"], [True, False], [[1, 2]]):
        with pytest.raises(ValueError, match="selection"):
            widget.selection = wrong
    assert (widget.selection, made.widget().selection, made.selection) == ([7], [], [])
    assert pickle.loads(pickle.dumps(made)).html == made.html


def test_without_the_extra_a_widget_says_how_to_get_it(made, monkeypatch):
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ImportError, match=r"\[notebook\]"):
        made.widget()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The folder of a JupyterLab that has no settings but ours, and the address of a file in it."""
    pytest.importorskip("jupyterlab")
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    names = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"
    options = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    options += ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options, "--LabApp.extension_manager=readonly"],
        cwd=folder,
        env=os.environ | {name: str(folder / f".{name}") for name in names} | {"JUPYTER_TOKEN": token},
    )
    try:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield folder, lambda name: f"http://127.0.0.1:{port}/doc/tree/{name}?token={token}"
    finally:
        server.terminate()
        server.wait()


def output(tab, cell):
    return tab.locator(".jp-CodeCell").nth(cell).locator(".jp-OutputArea")


def page_in(tab, cell):
    frame = output(tab, cell).frame_locator("iframe:visible")
    frame.locator("body[data-drawn]").wait_for()
    return frame


def lasso_the_left(tab, frame):
    frame.locator("#map").scroll_into_view_if_needed()
    box = frame.locator("#map").bounding_box()
    for step, (across, down) in enumerate([(0.005, 0.1), (0.5, 0.1), (0.5, 0.9), (0.005, 0.9)]):
        tab.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
        if not step:
            tab.mouse.down()
    tab.mouse.up()


def in_kernel(tab, code):
    """What the code prints. It runs after the messages that the page has sent."""
    return tab.evaluate(
        """async (code) => {
          const run = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({ code });
          let printed = "";
          run.onIOPub = ({ content }) => (printed += content.text ?? content.evalue ?? "");
          await run.done;
          return printed.trim();
        }""",
        code,
    )


def command(tab, name):
    tab.evaluate("async (name) => void (await jupyterapp.commands.execute(name))", name)


def test_two_widgets_in_jupyterlab_and_the_notebook_that_it_saves(lab, browser):
    folder, address = lab
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None} for _ in CELLS]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": {"name": "python3", "display_name": ""}}}
    notebook["cells"] = [cell | {"source": source} for cell, source in zip(cells, CELLS, strict=True)]
    (folder / "live.ipynb").write_text(json.dumps(notebook))
    tab = browser.new_page(viewport={"width": 1400, "height": 2200})
    tab.set_default_timeout(120_000)
    tab.goto(address("live.ipynb"))
    tab.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'")
    command(tab, "notebook:run-all-cells")

    first, second = page_in(tab, 1), page_in(tab, 2)
    first.locator("#selection", has_text="3 selected").wait_for()
    assert first.locator("#names").input_value().split() == ["40", "41", "42"]
    assert not second.locator("#selection-card").is_visible()
    lasso_the_left(tab, second)
    assert in_kernel(tab, "print(page.selection == list(range(30)), first.selection)") == "True [40, 41, 42]"
    lasso_the_left(tab, first)
    first.locator("#undo").click()
    assert (
        in_kernel(tab, "print(seen, first.selection); page.widget(); first.selection = []") == "[3, 30, 3] [40, 41, 42]"
    )
    first.locator("#selection-card").wait_for(state="hidden")
    assert (in_kernel(tab, "print(seen)"), second.locator("#selection").text_content()) == (
        "[3, 30, 3, 0]",
        "30 selected",
    )

    # Under another name the notebook has another kernel. Changed outside JupyterLab, it is also no longer trusted.
    command(tab, "docmanager:save")
    saved = (folder / "live.ipynb").read_text(encoding="utf-8")
    (folder / "saved.ipynb").write_text(saved, encoding="utf-8")
    (folder / "sent.ipynb").write_text(saved.replace("import numpy", "import  numpy"), encoding="utf-8")
    tab.goto(address("saved.ipynb"))
    for cell in (1, 2):
        assert page_in(tab, cell).locator("#key button").count() == 2
        assert (output(tab, cell).inner_text().strip(), output(tab, cell).locator("img:visible").count()) == ("", 0)
    tab.goto(address("sent.ipynb"))
    output(tab, 1).locator("img:visible").wait_for()
    assert output(tab, 1).locator("img").evaluate("(image) => image.naturalWidth") > 500
    tab.close()
