"""Outputs appear whole and together or not at all, and no draft is left behind."""

import errno
import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from uncrumple._files import locked, replacing, together

posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes and signals")
NAMES = ["map.csv", "new.png", "model.safetensors"]
BEFORE = {"map.csv": "earlier", "model.safetensors": "earlier"}
AFTER = dict.fromkeys(NAMES, "later")


@pytest.fixture(autouse=True)
def earlier_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in BEFORE.items():
        Path(name).write_text(text)


def contents():
    return {path.name: path.read_text() for path in Path().iterdir()}


def write(*names):
    for name in names:
        with replacing(name) as draft:
            draft.write_text("later")


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(mode):
    (path := Path("map.csv")).chmod(mode)
    with replacing(path) as draft:
        draft.write_text("later")
        assert not draft.stat().st_mode & 0o077 & ~mode
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("later", mode)


def test_files_appear_when_the_block_ends_and_signals_are_put_back():
    handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
    with together():
        write(*NAMES)
        assert {path.name: path.read_text() for path in Path().iterdir() if path.name in NAMES} == BEFORE
    assert contents() == AFTER
    assert [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)] == handlers


def test_any_thread_may_write():
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, NAMES))
    assert contents() == AFTER


def test_a_late_failure_changes_nothing():
    with pytest.raises(FileNotFoundError), together():
        write(*NAMES, "absent/report.html")
    assert contents() == BEFORE


def test_a_half_written_file_is_dropped_even_if_its_error_is_caught():
    with together(), suppress(ZeroDivisionError), replacing("map.csv") as draft:
        draft.write_text("lat")
        raise ZeroDivisionError
    assert contents() == BEFORE


@pytest.mark.parametrize("locked", NAMES)
def test_a_file_that_cannot_be_replaced_holds_back_the_others(monkeypatch, locked):
    """As on Windows, while a spreadsheet has the file open."""

    def replace(source, target):
        if locked in (source.name, target.name):
            raise PermissionError(locked)
        return move(source, target)

    move = Path.replace
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError), together():
        write(*NAMES)
    assert contents() == BEFORE


SIGNALLED = """
import os, signal, sys
from pathlib import Path
from uncrumple._files import replacing, together

def stop(moment):
    if moment == sys.argv[1]:
        os.kill(os.getpid(), int(sys.argv[2]))

signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background inherits SIG_IGN.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
move = Path.replace
Path.replace = lambda source, target: (move(source, target), stop("moving"))[0]
with together():
    for name in sys.argv[3:]:
        with replacing(name) as draft:
            draft.write_text("later")
            stop(name)
"""


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
@pytest.mark.parametrize(("moment", "expected"), [(NAMES[-1], BEFORE), ("moving", AFTER)])
def test_a_signal_ends_the_process_and_leaves_all_or_nothing(name, moment, expected):
    number = getattr(signal, name)
    done = subprocess.run([sys.executable, "-c", SIGNALLED, moment, str(int(number)), *NAMES], capture_output=True)
    assert (done.returncode, contents()) == (-number, expected)


@posix
def test_a_read_only_file_is_not_replaced():
    Path("model.safetensors").chmod(0o444)
    with pytest.raises(PermissionError, match=r"model\.safetensors: it is read-only"), together():
        write(*NAMES)
    assert contents() == BEFORE


@posix
def test_the_next_run_clears_the_drafts_of_a_killed_one():
    subprocess.run([sys.executable, "-c", SIGNALLED, NAMES[-1], str(int(signal.SIGKILL)), *NAMES], check=False)
    assert len(list(Path().glob(".*/*.*"))) >= len(NAMES)
    write(*NAMES)
    assert contents() == AFTER


def test_a_draft_whose_writer_lives_is_left_alone():
    with replacing("map.csv") as draft, ThreadPoolExecutor() as pool:
        draft.write_text("last")
        pool.submit(write, "map.csv").result()
    assert contents()["map.csv"] == "last"


def test_a_full_disk_names_the_file():
    with pytest.raises(OSError, match=r"No space left on device: 'map\.csv'") as caught, replacing("map.csv"):
        raise OSError(errno.ENOSPC, "Error writing bytes")
    assert (caught.value.errno, contents()) == (errno.ENOSPC, BEFORE)


def test_locked_blocks_take_turns_and_leave_no_file():
    def append(letter):
        with locked(path := Path("map.csv"), on_wait=lambda: None):
            text = path.read_text()
            time.sleep(0.01)
            path.write_text(text + letter)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, "uvwxyz"))
    assert sorted(contents()["map.csv"].removeprefix("earlier")) == list("uvwxyz")
    assert contents().keys() == BEFORE.keys()
