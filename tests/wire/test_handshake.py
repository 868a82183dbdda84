"""The service's end of a link with keys, polled by hand so that the order of events is certain."""

from contextlib import closing
from time import monotonic

import zmq

from rtpredict import FramePublisher
from rtpredict.spec.settings import load_settings
from rtpredict.wire.zmq.authenticator import KeyAuthenticator
from rtpredict.wire.zmq.keys import make_key_pair
from rtpredict.wire.zmq.link import Link, readable
from tests.support import wait_until


def test_a_key_is_never_let_in_on_the_answer_to_a_peer_that_hung_up(runtime, stack):
    service, allowed, other = (make_key_pair(runtime / name) for name in "abc")
    settings = load_settings(key=service[1], feed_keys=allowed[0], watch_keys=allowed[0])
    context = stack.enter_context(zmq.Context())
    judge = stack.enter_context(closing(KeyAuthenticator(context, settings)))
    link = stack.enter_context(closing(Link(context, settings, "frames", serving=True, queue=9)))
    with FramePublisher(key=allowed[1], service_key=service[0]):
        wait_until(lambda: readable(judge._socket), "the question of its key")
    wait_until(lambda: link.poll(monotonic()) or link.refusal, "the hang-up")

    def outcome(publisher):
        judge.poll()
        readable(link.socket)  # It subscribes only while it is being read.
        link.poll(monotonic())
        return "let in" if publisher.subscribed else "allowed" in (publisher.refusal or "")

    with FramePublisher(key=other[1], service_key=service[0]) as stranger:
        assert wait_until(lambda: outcome(stranger)) is True
    with FramePublisher(key=allowed[1], service_key=service[0]) as publisher:
        assert wait_until(lambda: outcome(publisher)) == "let in"
