"""The laws of the order of frames, over every short sequence of events."""

import pytest

from rtpredict.engine import transitions
from rtpredict.engine.frames import copies
from rtpredict.engine.transitions import NEXT_PHASE
from tests.engine.search import STARTS, search, walker


def test_every_sequence_of_five_events_keeps_the_laws_from_each_phase():
    assert sum(search(start, 5) for start in STARTS) > 10_000_000


# In plain Python the kernel reads what is planted, with no need to compile it again.
@pytest.mark.parametrize(
    ("phase", "event", "wrong", "start", "found"),
    [
        ("ENDED", "RESUME", "UNARMED", "ENDED", "an alarm ended .* From ENDED: a calm frame.$"),
        ("HOLDING", "ARM", "ARMED", "HOLDING", "an alarm ended .* From HOLDING: a calm frame.$"),
        ("ALARMED", "LAST", "CLOSED", "ALARMED", "`last`; a calm frame.$"),
        ("ARMED", "SILENCE", "ARMED", "ARMED", "contradicts .* From ARMED: a long silence.$"),
    ],
)
def test_it_finds_a_wrong_cell_in_the_table_of_phases(
    monkeypatch, phase, event, wrong, start, found
):
    table = NEXT_PHASE.copy()
    table[getattr(transitions, phase), getattr(transitions, event)] = getattr(transitions, wrong)
    monkeypatch.setattr(transitions, "NEXT_PHASE", table)
    with pytest.raises(AssertionError, match=found):
        search(start, 2, walker())


def test_it_finds_a_kernel_that_knows_no_copies(monkeypatch):
    monkeypatch.setattr(copies, "look_up", lambda *_: copies.UNSEEN)
    with pytest.raises(AssertionError, match=r"a copy was accepted. From ALARMED: copies of three"):
        search("ALARMED", 1, walker())
