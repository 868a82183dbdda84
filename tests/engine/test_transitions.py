"""Every cell of the table of transitions, against what the protocol page promises."""

import re
from pathlib import Path

import pytest

from rtpredict.engine import transitions
from rtpredict.engine.records import FRAME, VERDICT
from tests.engine import rigs
from tests.support import frame

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
ARROWS = {
    (phase, event): following
    for phase, following, events in re.findall(r"(\w+) --> (\w+): (.*)", PAGE)
    for event in events.split(", ")
}
SHOWN = {
    phase: (live == "Yes", armed == "Yes", alarm == "Yes", state)
    for phase, live, armed, alarm, state in re.findall(
        r"\| `([A-Z]+)` \| (\w+) \| (\w+) \| (\w+) \| `(\w+)` \|", PAGE
    )
}
EVENTS = ["new shot", "arm", "disarm", "assert", "expire", "last", "silence", "resume"]
RESUMES = [("resume", "ENDED"), ("resume", "CLOSED")]
ROUTES = {
    "WAITING": [],
    "UNARMED": ["new shot"],
    "ARMED": ["new shot", "arm"],
    "ALARMED": ["new shot", "arm", "assert"],
    "HOLDING": ["new shot", "arm", "assert", "disarm"],
    "ENDED": ["new shot", "arm", "assert", "last"],
    "CLOSED": ["new shot", "last"],
    "LOST": ["new shot", "arm", "silence"],
}


def promised(phase, event):
    return "UNARMED" if event == "new shot" else ARROWS.get((phase, event), phase)


class Site:
    """Brings each event about as a control system would."""

    def __init__(self):
        self.engine = rigs.engine(limit=rigs.boundary("x"))
        self.shot = self.seq = 0
        self.armed = False

    def send(self, count, x=0.5, **fields):
        for self.seq in range(self.seq + 1, self.seq + 1 + count):  # noqa: B020
            self.engine.step(frame(self.seq, {"x": x}, shot=self.shot, armed=self.armed, **fields))

    def cause(self, event):
        self.shot += event == "new shot"
        self.armed = {"arm": True, "disarm": False, "new shot": False}.get(event, self.armed)
        if event == "silence":
            self.engine.heartbeat(5.0)
        elif event == "last":
            self.send(1, last=True)
            self.armed = False
        else:
            self.send(501 if event == "expire" else 5, 2.0 if event == "assert" else 0.5)

    def shown(self):
        beat = self.engine.heartbeat(0.07)
        return beat["live"], beat["armed"], beat["alarm"] is not None, beat["state"]


def test_the_page_names_every_phase_and_every_event():
    assert transitions.NEXT_PHASE.shape == (len(SHOWN), len(EVENTS))
    assert SHOWN.keys() == ROUTES.keys()
    assert {event for _, event in ARROWS} == set(EVENTS)


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("phase", ROUTES)
def test_each_event_leads_where_the_diagram_says(phase, event):
    site = Site()
    for step in ROUTES[phase]:
        site.cause(step)
    assert site.shown() == SHOWN[phase]
    if SHOWN[phase][0] or event in ("new shot", "silence") or (event, phase) in RESUMES:
        site.cause(event)
    else:  # No frame can bring this event about, since it would start or resume a shot first.
        transitions.fire(site.engine.state, getattr(transitions, event.upper()))
    assert site.shown() == SHOWN[promised(phase, event)]
    assert site.engine.state.shot["phase"] == getattr(transitions, promised(phase, event))


@pytest.mark.parametrize("layout", [FRAME, VERDICT])
def test_the_records_have_no_hidden_padding(layout):
    assert sum(layout[name].itemsize for name in layout.names) == layout.itemsize


def test_a_verdict_fits_in_one_ethernet_packet():
    assert VERDICT.itemsize <= 1500 - 20 - 8  # Less the headers of IPv4 and UDP.
