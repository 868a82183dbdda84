"""Which verdicts count as late."""

from rtpredict.service.deadlines import Deadlines


def missed(answer_times):
    deadlines = Deadlines(0.01)
    for seq, answered_at in enumerate(answer_times):
        deadlines.note(1, seq / 100, answered_at)
    return deadlines.missed


def test_a_backlog_counts_whole_though_the_service_pauses_within_it():
    assert missed([0, *[0.305] * 5, *[0.312] * 26]) == 30


def test_a_clock_that_drifts_misses_nothing():
    assert missed([seq * 0.0101 for seq in range(1000)]) == 0
