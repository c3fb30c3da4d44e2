import re
import time

from pagella.core import progress


def test_a_burst_of_results_is_drawn_whole_while_the_next_is_awaited(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.01)
    drawn = ""
    with progress.progress("exam", 100, done=10, work=900) as advance:
        time.sleep(0.05)
        for _ in range(40):
            advance(10)
        for _ in range(3000):
            if re.search(
                r"50/100, \S+ gone, [\d:]+ left", drawn := drawn + capsys.readouterr().err
            ):
                return
            time.sleep(0.01)
    raise AssertionError(drawn)
