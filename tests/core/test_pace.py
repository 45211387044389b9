import pytest

from teamsignals.core.pace import Pace, Stages


def time_left_as_told(first, second, guess):
    """Run two stages of so many seconds, and return the time left as told at each second."""
    now, shares, told, pace = 0.0, [], {}, Pace()
    stages = Stages(shares.append, lambda: now)
    for seconds, later in (first, guess), (second, 0):
        advance, start = stages.begin(later), now
        for step in range(1, 101):
            now = start + seconds * step / 100
            advance(step / 100)
            pace.record(now, shares[-1])
            told[round(now)] = pace.seconds_left(now)
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
    return told


@pytest.mark.parametrize("first", [0.01, 200, 1000])
def test_the_time_left_is_true_whether_the_first_stage_is_cached_or_long(first):
    told = time_left_as_told(first, 300, guess=300)
    settled = [now for now in told if now > first + 120 or 120 < now < first]
    assert [told[now] for now in settled] == pytest.approx(
        [first + 300 - now for now in settled], abs=1
    )


@pytest.mark.parametrize("guess", [100, 1200])
def test_a_wrong_guess_of_a_stage_is_forgotten_once_it_is_under_way(guess):
    assert time_left_as_told(200, 400, guess)[340] == pytest.approx(260, rel=0.01)
