"""A service's stream of verdicts, cut down to what a person wants to see."""

import re
from collections.abc import Iterator

from rtpredict.spec.messages import Verdict
from rtpredict.wire import VerdictReceiver

CONNECT_TIME = 0.5  # s allowed for the first handshake before that counts as silence.
# A reason may quote a delay or a sample, which differs in every frame and is no news.
_NUMBER = re.compile(r"-?\b\d[\d.e+-]*")


def changes(receiver: VerdictReceiver) -> Iterator[Verdict | None]:
    """Each verdict that says something new, and None as silence begins."""
    shown: object = ()
    verdict = receiver.receive(CONNECT_TIME)
    while True:
        news = verdict and [
            verdict["instance"],
            verdict["shot"],
            verdict["state"],
            _NUMBER.sub("", verdict["reason"] or ""),
            verdict["setup_id"],
            verdict["requests"],
            verdict["alarm"],
        ]
        if news != shown:
            shown = news
            yield verdict
        verdict = receiver.receive()
