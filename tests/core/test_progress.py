import pytest

from feint.core import progress
from feint.core.progress import showing, task


@pytest.fixture
def work(monkeypatch, capsys):
    """Runs a task whose shares take so many seconds each, and returns what it printed."""
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)

    def work(steps, quiet=False):
        with showing(quiet), task("[red] :smile:") as tick:
            for share, seconds in steps:
                now[0] += seconds
                tick(share)
                with task("Inner"):
                    pass
        out, err = capsys.readouterr()
        assert not out
        return err

    return work


def test_a_log_gets_plain_lines_and_the_time_left_once_a_minute(work):
    assert work([(0.1, 1)] * 10) == "[red] :smile:\n"
    assert work([(0.1, 30)] * 3) == "[red] :smile:\n  [red] :smile:: 20%, 0:04:00 left\n"


def test_work_that_was_resumed_does_not_shorten_the_time_left(work):
    assert "60%, 0:04:00 left" in work([(0.5, 0), (0.1, 60)])


def test_a_terminal_gets_the_time_left_even_from_rare_ticks(work, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shown = work([(0.25, 600)])
    assert "0:30:00 left" in shown and "0:00:00 so far" in shown


def test_quiet_is_silent(work):
    assert work([(0.1, 100)], quiet=True) == ""
