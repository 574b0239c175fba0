"""A command replaces only the files that it is told to, and writes all of its outputs or none."""

import errno
from pathlib import Path

import click
import pytest
from matplotlib.figure import Figure

from uncrumple import Uncrumple
from uncrumple._cli import main, results

EMBED = "embed data.csv --color group -o map.csv --model m.safetensors"


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def failing(error):
    def fail(*args, **kwargs):
        raise error

    return fail


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("embed data.csv", "data-map.csv"),
        ("transform data.csv data.csv", "data-map.csv"),
        ("demo", "uncrumple-demo/map.csv"),
    ],
)
def test_a_default_name_replaces_nothing(run, line, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("my notes")
    before = contents()
    assert f"{Path(name)} exists already. Name the output with -o" in run(line, status=2).stderr
    assert contents() == before


@pytest.mark.slow
def test_a_failed_picture_leaves_the_earlier_map_and_model(run, monkeypatch):
    for name in ("map.csv", "m.safetensors"):
        Path(name).write_text("earlier")
    before = contents()
    monkeypatch.setattr(Figure, "savefig", failing(OSError(errno.ENOSPC, "No space left on device")))
    assert "Wrote" not in run(f"{EMBED} --plot map.png", status=2).stderr
    assert contents() == before
    assert "Wrote map.csv.\nWrote m.safetensors." in run(EMBED).stderr
    assert contents().keys() == before.keys()
    assert b"earlier" not in contents().values()


@pytest.mark.slow
def test_a_closed_pipe_loses_only_the_scores(run, monkeypatch):
    monkeypatch.setattr(results.Mapped, "print_scores", failing(BrokenPipeError(errno.EPIPE, "Broken pipe")))
    run(EMBED, status=1)
    assert {path.name for path in contents()} == {"data.csv", "map.csv", "m.safetensors"}


@pytest.mark.slow
def test_transform_takes_its_own_number_of_threads(run, monkeypatch):
    run(f"{EMBED} --n-jobs 2")
    seen, transform = [], Uncrumple.transform
    monkeypatch.setattr(Uncrumple, "transform", lambda model, X: seen.append(model.n_jobs) or transform(model, X))
    run("transform m.safetensors data.csv --n-jobs 1")
    assert seen == [1]


@pytest.mark.parametrize("name", sorted(set(main.commands) - {"evaluate"}))
def test_commands_can_be_held_to_a_number_of_threads(name):
    assert "--n-jobs" in main.commands[name].get_help(click.Context(main))
