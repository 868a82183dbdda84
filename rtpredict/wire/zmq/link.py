"""One socket on one endpoint, which notices lost peers and never gives up on them."""

import logging
import struct
from contextlib import ExitStack, suppress
from math import inf
from typing import Any

import zmq

from rtpredict.spec.errors import InputError
from rtpredict.spec.messages import MAX_DETECTORS, MAX_STALL
from rtpredict.spec.settings import Role, Settings
from rtpredict.wire import endpoints
from rtpredict.wire.zmq import keys

log = logging.getLogger(__name__)

Context = zmq.Context[zmq.Socket[bytes]]
# As plain integers: arithmetic on pyzmq's enums takes longer than the calls that they go to.
POLLIN, RCVMORE = int(zmq.POLLIN), int(zmq.RCVMORE)

MAX_TRANSPORT_BYTES = 2**20  # A larger message is never buffered: libzmq drops the connection.
MAX_SETUP_BYTES = MAX_DETECTORS * 48 * 2**20  # A monitor's first message holds every model.
RETRY_GRACE = 0.005  # s in which libzmq announces its own retry, if it is going to make one.
REFUSAL_PAUSE = 0.25  # s between attempts at a handshake that was refused.
MAX_AT_ONCE = 64  # Notices read in one go, so that a storm of them cannot hold up a frame.

_PUBLISHING: dict[int, Any] = {
    zmq.XPUB_VERBOSER: 1,
    zmq.LINGER: 100,  # ms in which to send the last messages. Without a limit, closing can hang.
    # ms. A dead peer is found in about a second. A shorter freeze must keep its backlog.
    zmq.HEARTBEAT_IVL: 250,
    zmq.HEARTBEAT_TIMEOUT: 1000,
}
_SUBSCRIBING: dict[int, Any] = {
    zmq.SUBSCRIBE: b"",
    zmq.LINGER: 0,
    zmq.RECONNECT_IVL: 20,  # ms
    zmq.CONNECT_TIMEOUT: 1000,
    # TCP's probes, in s, and not ZMTP's: if those time out while the queue is full, libzmq 4.3.5
    # aborts the process at its next read.
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 1,
    zmq.TCP_KEEPALIVE_INTVL: 1,
    zmq.TCP_KEEPALIVE_CNT: 2,
    zmq.TCP_MAXRT: 2000,  # ms. TCP sends no probes while it is retrying, which takes minutes.
}
_KEY_REFUSED = int(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
_MISMATCHED = int(zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL)
_HUNG_UP = int(zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL)
_REFUSALS = {
    _KEY_REFUSED: "the client's key is not among those allowed",
    _MISMATCHED: "only one end uses keys, or the service's key is wrong",
    _HUNG_UP: "the peer hung up; do both ends have the right keys?",
}
_ACCEPTED, _DISCONNECTED = int(zmq.EVENT_ACCEPTED), int(zmq.EVENT_DISCONNECTED)
_JOINED, _RETRIED = int(zmq.EVENT_HANDSHAKE_SUCCEEDED), int(zmq.EVENT_CONNECT_RETRIED)


def readable(socket: zmq.Socket[bytes]) -> bool:
    return bool(zmq.zmq_poll([(socket, POLLIN)], 0))


def _curve_options(settings: Settings, role: Role, serving: bool) -> dict[int, Any]:
    if not endpoints.uses_keys(settings, role):
        return {}
    assert settings.key is not None
    public, secret = keys.secret_key(settings.key)
    if serving:
        # Only a CURVE server checks keys, so the service is the server even where it connects.
        return {zmq.CURVE_SERVER: 1, zmq.CURVE_SECRETKEY: secret, zmq.ZAP_DOMAIN: role.encode()}
    if settings.service_key is None:
        raise InputError("service_key: a client with a key needs the service's; give --service-key")
    return {
        zmq.CURVE_PUBLICKEY: public,
        zmq.CURVE_SECRETKEY: secret,
        zmq.CURVE_SERVERKEY: keys.public_key(settings.service_key),
    }


class Link:
    """The end that publishes binds, and the end that subscribes connects.

    `serving` says whether this is the service's end. Call `poll` every few tens of ms.
    """

    def __init__(
        self, context: Context, settings: Settings, role: Role, *, serving: bool, queue: int
    ) -> None:
        self.role = role
        self.address = endpoints.address(settings, role)
        self.peers = 0  # Where it binds, this includes those that are still shaking hands.
        self.cut_off = 0  # Connections that libzmq ended for a message over its limit.
        self.refusal: str | None = None  # Why the last handshake failed.
        self._binds = serving != (role == "frames")
        self._reconnect_at = inf
        # A peer may hang up before its key has been judged. If libzmq then reconnects by itself,
        # it takes that judgement for the next peer's. So the connection is made anew before that.
        self._judges_keys = serving and not self._binds and endpoints.uses_keys(settings, role)
        self._is_spoilt = False
        options = (_PUBLISHING if self._binds else _SUBSCRIBING) | {zmq.HANDSHAKE_IVL: 2000}
        if self._binds and role == "frames":  # Hanging up on a frozen service loses its backlog.
            options[zmq.HEARTBEAT_TIMEOUT] = round(1000 * MAX_STALL)
        options |= _curve_options(settings, role, serving)
        options[zmq.IPV6] = "[" in self.address
        options[zmq.SNDHWM if self._binds else zmq.RCVHWM] = queue
        if serving:
            options[zmq.MAXMSGSIZE] = MAX_TRANSPORT_BYTES
            options[zmq.RECONNECT_IVL_MAX] = 100  # ms. It may wait for a publisher all day.
        else:
            options[zmq.MAXMSGSIZE] = MAX_SETUP_BYTES
        if self._judges_keys:
            options[zmq.RECONNECT_IVL] = 100  # ms: longer than from one `poll` to the next.
        with ExitStack() as stack:
            self.socket = stack.enter_context(context.socket(zmq.XPUB if self._binds else zmq.SUB))
            for option, value in options.items():
                self.socket.set(option, value)
            self._notices = stack.enter_context(context.socket(zmq.PAIR))
            self._notices.set(zmq.RCVHWM, 0)  # A full queue of notices would block the I/O thread.
            notices = f"inproc://notices-{id(self)}"
            self.socket.monitor(
                notices, sum([*_REFUSALS, _ACCEPTED, _JOINED, _DISCONNECTED, _RETRIED])
            )
            self._notices.connect(notices)
            stack.callback(self.socket.disable_monitor)
            try:
                if self._binds:
                    stack.enter_context(endpoints.claim(self.address, role))
                    self.socket.bind(self.address)
                else:
                    self.socket.connect(self.address)
            except zmq.ZMQError as error:
                raise InputError(
                    f"{role}: cannot use {self.address}: {error.strerror}; give another --{role}"
                ) from None
            self.close = stack.pop_all().close

    def poll(self, now: float) -> None:
        """Read libzmq's notices, and reconnect in the cases where it does not."""
        for _ in range(MAX_AT_ONCE):
            if not readable(self._notices):
                break
            (event,) = struct.unpack_from("H", self._notices.recv())
            self._notices.recv()  # The address.
            self._note(event, now)
        else:
            return
        # Disconnecting discards what is queued, so that is read first.
        if (self._is_spoilt or now >= self._reconnect_at) and not readable(self.socket):
            if self.refusal is None and not self._is_spoilt:
                self.cut_off += 1
                log.warning("%s: a message was too large to receive; reconnecting", self.role)
            self._reconnect_at, self._is_spoilt = inf, False
            with suppress(zmq.ZMQError):
                self.socket.disconnect(self.address)
            self.socket.connect(self.address)

    def _note(self, event: int, now: float) -> None:
        if event == _ACCEPTED:
            self.peers += 1
        elif event == _JOINED:
            self.peers = self.peers if self._binds else 1
            self.refusal = None
        elif event in _REFUSALS:
            # A hang-up gives no cause. On a bound socket it is often just a peer that has exited.
            vague = event == _HUNG_UP
            self._is_spoilt |= vague and self._judges_keys
            if self.refusal != _REFUSALS[event] and not (vague and self.refusal):
                self.refusal = _REFUSALS[event]
                if not (vague and self._binds):
                    log.warning("%s: a handshake failed: %s", self.role, self.refusal)
        elif event == _RETRIED:
            self._reconnect_at = inf
        elif event == _DISCONNECTED:
            if not self._binds:
                self._reconnect_at = now + (RETRY_GRACE if self.peers else REFUSAL_PAUSE)
            self.peers = max(self.peers - 1, 0)
