"""What `listen` shows of a stream of verdicts."""

from itertools import islice
from types import SimpleNamespace

from rtpredict.playback.changes import changes


def test_a_reason_is_not_shown_again_only_because_its_number_has_changed():
    same = dict.fromkeys(["instance", "shot", "state", "setup_id", "requests", "alarm"])
    reasons = [f"frames are over {ms} ms behind the clock" for ms in (838, 828, 99.5)]
    reasons += ["q95 (implausible: -1e+03)", "q95 (implausible: 0.2)", "q99 (implausible: 0.2)"]
    verdicts = iter([same | {"reason": reason} for reason in [*reasons, None]])
    shown = changes(SimpleNamespace(receive=lambda *_: next(verdicts)))
    expected = [reasons[0], reasons[3], reasons[5], None]
    assert [verdict["reason"] for verdict in islice(shown, 4)] == expected
