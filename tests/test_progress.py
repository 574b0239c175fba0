import itertools

from uncrumple import _progress


def test_a_log_gets_a_few_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr(_progress.time, "monotonic", itertools.count(step=0.1).__next__)
    with _progress.progress("Refining", 1000) as advance:
        for _ in range(1000):
            advance(1)
    log = capsys.readouterr().err
    assert "\r" not in log
    assert 2 <= len(log.splitlines()) <= 6
    assert log.splitlines()[-1].startswith("Refining: 1,000 of 1,000 steps")


def test_a_short_or_hidden_stage_says_nothing(capsys, monkeypatch):
    monkeypatch.setattr(_progress.time, "monotonic", lambda: 0.0)
    for shown in (True, False):
        with _progress.progress("Refining", 3, shown=shown) as advance:
            advance(3)
    assert capsys.readouterr().err == ""
